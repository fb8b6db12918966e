const assert = require('assert');
const fs = require('fs');
const path = require('path');
const {Builder, By} = require('selenium-webdriver');
const chrome = require('selenium-webdriver/chrome');
const {FileDetector} = require('selenium-webdriver/remote');

const [grid, page, folder] = process.argv.slice(2);

async function main() {
  const options = new chrome.Options().enableDownloads().enableBidi();
  const driver = await new Builder().disableEnvironmentOverrides().usingServer(grid).withCapabilities(options).build();
  try {
    driver.setFileDetector(new FileDetector());
    await driver.get(page);

    const local = path.join(folder, 'to send.txt');
    fs.writeFileSync(local, 'uploaded');
    const field = await driver.findElement(By.id('upload'));
    await field.sendKeys(local);
    // The browser is on this machine too, and must read the grid's copy.
    fs.unlinkSync(local);
    const sent = await driver.executeScript('const [f] = arguments[0].files; return f.text().then(t => [f.name, t])', field);
    assert.deepEqual(sent, ['to send.txt', 'uploaded']);

    await driver.findElement(By.id('download')).click();
    await driver.wait(async () => (await driver.getDownloadableFiles()).includes('résumé 1.txt'), 60000);
    await driver.downloadFile('résumé 1.txt', folder);
    const saved = path.join(folder, 'résumé 1.txt');
    await driver.wait(() => fs.existsSync(saved) && fs.readFileSync(saved, 'utf8') === 'downloaded', 60000);

    const logged = [];
    await driver.script().addConsoleMessageHandler((entry) => logged.push(entry.text));
    await driver.executeScript("console.log('by BiDi')");
    await driver.wait(() => logged.includes('by BiDi'), 60000);

    const cdp = await driver.createCDPConnection('page');
    const {result} = await cdp.send('Runtime.evaluate', {expression: '6 * 7'});
    assert.equal(result.result.value, 42);
  } finally {
    await driver.quit();
  }
  console.log('finished');
}

main().catch((failure) => {
  console.error(failure);
  process.exit(1);
});
