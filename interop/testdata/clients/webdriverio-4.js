const assert = require('assert');
const webdriverio = require('webdriverio-4');

const [grid, browserName, pages] = process.argv.slice(2);

async function main() {
  const {hostname, port} = new URL(grid);
  const browser = webdriverio.remote({host: hostname, port, deprecationWarnings: false, desiredCapabilities: {browserName}});
  await browser.init();
  try {
    await browser.timeouts('implicit', 0);
    await browser.url(pages + '/main.html');
    assert.equal(await browser.getTitle(), 'Main');
    assert.equal(await browser.isExisting('#absent'), false);

    await browser.setValue('[name="q"]', 'abc');
    await browser.keys(['Shift', 'd', 'NULL']);
    assert.equal(await browser.getValue('#field'), 'abcD');
    assert.deepEqual(await browser.getElementSize('#box'), {width: 100, height: 50});
    await browser.execute('window.takeEvents()');
    await browser.leftClick('#box', 5, 7);
    assert.deepEqual((await browser.execute('return window.takeEvents("click")')).value, ['click box 5,7']);

    await browser.localStorage('POST', {key: 'k', value: 'v'});
    assert.equal((await browser.localStorage('GET', 'k')).value, 'v');
    await browser.frame('inner');
    assert.equal(await browser.getText('#inside'), 'Inside');
    await browser.frame(null);
    await browser.submitForm('#form');
    assert.equal(await browser.getTitle(), 'Other');
  } finally {
    await browser.end();
  }
}

main().then(() => console.log('finished'));
