const assert = require('assert');
const webdriverio = require('webdriverio');

const [grid, browserName, pages] = process.argv.slice(2);

async function main() {
  const {hostname, port} = new URL(grid);
  const browser = await webdriverio.remote({hostname, port: Number(port), logLevel: 'warn', capabilities: {browserName}});
  try {
    assert.ok(browser.isBidi, 'the session has a BiDi socket');
    await browser.url(pages + '/main.html');
    assert.equal(await browser.getTitle(), 'Main');
    assert.equal(await browser.$('#absent').isExisting(), false);

    await browser.$('[name="q"]').setValue('abc');
    assert.equal(await browser.$('#field').getValue(), 'abc');
    await browser.execute('window.takeEvents()');
    await browser.$('#box').click({x: -45, y: -18});
    assert.deepEqual(await browser.execute('return window.takeEvents("click")'), ['click box 5,7']);

    await browser.$('#link').click();
    await browser.waitUntil(async () => await browser.getTitle() === 'Other', {timeout: 30000});
  } finally {
    await browser.deleteSession();
  }
}

main().then(() => console.log('finished'));
