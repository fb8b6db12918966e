const assert = require('assert');

const [grid, browserName, pages, module_] = process.argv.slice(2);
const {Builder, By, Key, error} = require(module_);
const isOld = module_ === 'selenium-webdriver-3';

async function main() {
  const driver = await new Builder().disableEnvironmentOverrides().usingServer(grid).withCapabilities({browserName}).build();
  try {
    await driver.manage().setTimeouts({implicit: 0});
    await driver.get(pages + '/main.html');
    assert.equal(await driver.getTitle(), 'Main');
    await assert.rejects(Promise.resolve(driver.findElement(By.id('absent'))), error.NoSuchElementError);

    const field = await driver.findElement(By.name('q'));
    await field.clear();
    await field.sendKeys('abc', Key.SHIFT, 'd');
    assert.equal(await field.getAttribute('value'), 'abcD');
    assert.equal(await driver.executeScript('return arguments[0][0].id', [field]), 'field');
    assert.equal(await (await driver.executeScript('return [document.body]'))[0].getTagName(), 'body');

    const box = await driver.findElement(By.id('box'));
    await driver.executeScript('window.takeEvents()');
    const aimed = isOld ? driver.actions().mouseMove(box, {x: 5, y: 7}) : driver.actions().move({origin: box, x: -45, y: -18});
    await aimed.click().perform();
    assert.deepEqual(await driver.executeScript('return window.takeEvents("click")'), ['click box 5,7']);

    await driver.switchTo().frame(await driver.findElement(By.id('framed')));
    assert.equal(await driver.findElement(By.id('inside')).getText(), 'Inside');
    await driver.switchTo().defaultContent();
    await driver.findElement(By.id('ask')).click();
    const alert = await driver.switchTo().alert();
    assert.equal(await alert.getText(), 'Who?');
    await alert.dismiss();

    await driver.manage().addCookie({name: 'a', value: '1'});
    assert.equal((await driver.manage().getCookie('a')).value, '1');
    assert.match(await driver.takeScreenshot(), /^iVBOR/);
    await driver.findElement(By.linkText('Link')).click();
    assert.equal(await driver.getTitle(), 'Other');
  } finally {
    await driver.quit();
  }
}

main().then(() => console.log('finished'));
