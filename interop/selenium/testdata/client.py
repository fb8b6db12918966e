import sys
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

grid, page, folder = sys.argv[1:]
options = webdriver.ChromeOptions()
options.enable_downloads = True
options.enable_bidi = True

with webdriver.Remote(grid, options=options) as driver:
    wait = WebDriverWait(driver, 60)
    driver.get(page)

    local = Path(folder, "to send.txt")
    local.write_text("uploaded")
    field = driver.find_element(By.ID, "upload")
    field.send_keys(str(local))
    # The browser is on this machine too, and must read the grid's copy.
    local.unlink()
    sent = driver.execute_script("const [f] = arguments[0].files; return f.text().then(t => [f.name, t])", field)
    assert sent == ["to send.txt", "uploaded"], sent

    driver.find_element(By.ID, "download").click()
    wait.until(lambda _: "résumé 1.txt" in driver.get_downloadable_files())
    driver.download_file("résumé 1.txt", folder)
    assert Path(folder, "résumé 1.txt").read_text() == "downloaded"

    logged = []
    driver.script.add_console_message_handler(logged.append)
    driver.execute_script("console.log('by BiDi')")
    wait.until(lambda _: logged)
    assert logged[0].text == "by BiDi", logged

# The client keeps one socket for a session, so CDP has a session of its own.
with webdriver.Remote(grid, options=webdriver.ChromeOptions()) as driver:
    driver.get(page)
    devtools, connection = driver.start_devtools()
    title, _ = connection.execute(devtools.runtime.evaluate("document.title"))
    assert title.value == "Files", title

print("finished")
