import sys

from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException
from selenium.webdriver.common.by import By

grid, browser, pages = sys.argv[1:]
options = webdriver.ChromeOptions() if browser == "chrome" else webdriver.FirefoxOptions()

with webdriver.Remote(grid, options=options) as driver:
    driver.get(pages + "/main.html")
    assert driver.title == "Main", driver.title
    try:
        driver.find_element(By.ID, "absent")
        raise AssertionError("found an element that is not there")
    except NoSuchElementException:
        pass

    field = driver.find_element(By.NAME, "q")
    field.clear()
    field.send_keys("abc")
    assert field.get_attribute("value") == "abc"
    assert driver.execute_script("return arguments[0]", field) == field

    driver.execute_script("window.takeEvents()")
    box = driver.find_element(By.ID, "box")
    webdriver.ActionChains(driver).move_to_element_with_offset(box, -45, -18).click().perform()
    events = driver.execute_script("return window.takeEvents('click')")
    assert events == ["click box 5,7"], events

    driver.switch_to.frame("inner")
    assert driver.find_element(By.ID, "inside").text == "Inside"
    driver.switch_to.default_content()
    assert driver.get_screenshot_as_png().startswith(b"\x89PNG")
    driver.find_element(By.LINK_TEXT, "Link").click()
    assert driver.title == "Other", driver.title

print("finished")
