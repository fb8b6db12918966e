const assert = require('assert');
const wd = require('wd');

const [grid, browserName, pages, handshake] = process.argv.slice(2);

async function main() {
  const browser = wd.promiseRemote(grid + '/wd/hub');
  await browser.init(handshake ? {browserName, [handshake]: true} : {browserName});
  try {
    await browser.setImplicitWaitTimeout(0);
    await browser.get(pages + '/main.html');
    assert.equal(await browser.title(), 'Main');
    await assert.rejects(browser.elementById('absent'), {status: 7});

    const field = await browser.elementByName('q');
    await field.clear();
    await field.type('abc');
    await browser.keys([wd.SPECIAL_KEYS.Shift, 'd', wd.SPECIAL_KEYS.NULL]);
    assert.equal(await field.getValue(), 'abcD');
    assert.equal(await (await browser.active()).getAttribute('id'), 'field');
    assert.equal(await browser.execute('return arguments[0].id', [field]), 'field');
    assert.equal(await browser.safeEval('1 + 2'), 3);

    const box = await browser.elementById('box');
    assert.deepEqual(await box.getSize(), {width: 100, height: 50});
    await browser.execute('window.takeEvents()');
    await box.moveTo(5, 7);
    await browser.click(0);
    assert.deepEqual(await browser.execute('return window.takeEvents("click")'), ['click box 5,7']);

    await browser.frame('inner');
    assert.equal(await (await browser.elementById('inside')).text(), 'Inside');
    await browser.frame(null);
    await (await browser.elementById('ask')).click();
    assert.equal(await browser.alertText(), 'Who?');
    await browser.dismissAlert();

    assert.equal((await browser.sessions())[0].id, await browser.getSessionId());
    assert.equal((await browser.sessionCapabilities()).browserName, browserName);
    await field.submit();
    assert.equal(await browser.title(), 'Other');
  } finally {
    await browser.quit();
  }
  // In a W3C envelope, wd would take this error for a title.
  await assert.rejects(browser.title(), {status: 6});
}

main().then(() => console.log('finished'));
