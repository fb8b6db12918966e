.PHONY: install-selenium

test-interop: install-selenium
test-interop: WDGRID_TEST_REQUIRE := $(WDGRID_TEST_REQUIRE),selenium

install-selenium:
	@interop/selenium/install.sh >/dev/null
