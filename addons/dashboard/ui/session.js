import { h } from "./dom.js";
import * as format from "./format.js";
import { endButton, slowCommand } from "./lists.js";
import { badge, card, endBadge, nameOf, nothing, table } from "./widgets.js";

const back = (ended) => h("a.back", { href: ended ? "#/sessions?show=ended" : "#/sessions" }, "← Sessions");

export const unknownSession = (message) => [back(false), h("section.card", nothing("No such session", format.sentence(message)))];

export function session({ now, grid, view, picture }) {
  return [
    back(view.ended),
    h("div.heading",
      h("div", h("h1", nameOf(view, "Unnamed session"), view.ended ? endBadge(view) : badge("good", "Running")), h("p", h("code", view.id))),
      h("div.tools", !view.ended && !grid.readOnly && endButton(view, "End session"))),
    state(view, now, grid),
    h("dl.facts",
      fact("Browser", [format.browserName(view.browser ?? "Unknown"), view.version].join(" ")),
      view.platform && fact("Platform", view.platform),
      fact("Node", format.host(view.node)),
      view.identity && fact("Client", view.identity),
      fact("Started", format.clock(view.started)),
      fact("Duration", format.span((view.ended ?? now) - view.started))),
    h("div.columns.session", commands(view, now), h("div.stack", pictureCard(view, picture), card("Capabilities", null,
      h("pre.capabilities", { tabindex: 0 }, highlight(JSON.stringify(view.capabilities, null, 2)))))),
  ];
}

const fact = (title, value) => h("div", { "data-key": title }, h("dt", title), h("dd", value));

// state answers the first question about a test that hangs: is it the browser or the client?
function state(view, now, grid) {
  const note = (tone, title, text) => h(`div.note.${tone}`, h("strong", title), " ", text);
  const last = view.last;
  if (view.ended) return note("quiet", `Ended ${format.ago(now - view.ended)}: ${view.reason}.`, format.sentence(view.detail ?? ""));
  if (last?.running && now - last.began > slowCommand) {
    return note("warn", "Waiting for the browser.", `${format.commandName(last)} has been running for ${format.span(now - last.began)}.`);
  }
  const idle = last?.running ? 0 : now - (last ? last.began + last.took : view.started);
  if (idle > slowCommand) {
    const silence = `No command has come through this router for ${format.span(idle)}.`;
    return grid.shared
      ? note("quiet", "Nothing is under way here.", `${silence} Either the client is idle, or its commands go through another.`)
      : note("quiet", "Waiting for the client.", silence);
  }
  return note("good", "Active.", last ? `The latest command is ${format.commandName(last)}.` : "It has just started.");
}

function commands(view, now) {
  if (!view.commands.length) return card("Commands", null, nothing("None yet", "Commands are listed without their bodies, which can hold passwords."));
  const shown = view.commands.length < view.commandCount ? `The last ${view.commands.length} of ${format.number(view.commandCount)}` : "Latest first";
  const numbered = view.commands.map((command, i) => ({ ...command, number: view.commandCount - i }));
  return card("Commands", h("span.second", shown), h("div.commands", table(numbered, (command) => command.number, [
    { title: "Time", style: "minor", cell: (command) => format.clock(command.began) },
    { title: "Command", style: "what", cell: (command) => [
      command.name && h("span.first", command.name, " "), h("code.second", `${command.method} ${command.path}`),
      command.error && h("div.problem", command.error),
    ] },
    { title: "Took", style: "number", cell: (command) => command.running
      ? h(`span.busy.${now - command.began > slowCommand ? "slow" : "quick"}`, `running ${format.span(now - command.began)}`)
      : format.latency(command.took) },
  ])));
}

// picture is {busy, url, time, tabs, error}, or empty until one is asked for.
function pictureCard(view, picture) {
  if (view.ended && !picture.url) return null;
  const text = picture.busy ? "Taking…" : picture.url ? "Take another" : "Take a picture";
  return card("Page", !view.ended && h("button", { "data-action": "picture", "data-id": view.id, "aria-disabled": picture.busy && "true" }, text),
    picture.error && h("p.problem.padded", { role: "alert" }, format.sentence(picture.error)),
    picture.url
      ? h("figure", h("a", { href: picture.url, target: "_blank" }, h("img", { src: picture.url, alt: "The session's page" })),
        h("figcaption", `Taken at ${format.clock(picture.time)}`,
          picture.tabs > 1 && `. It is one of ${picture.tabs} tabs: the driver is too busy to say which the test is in.`))
      : !picture.error && nothing("See what the browser shows", "It works headless too, and does not keep the session alive."));
}

const highlight = (json) => json.split(/^( *"(?:[^"\\]|\\.)*")(?=:)/m).map((part, i) => (i % 2 ? h("span", part) : part));
