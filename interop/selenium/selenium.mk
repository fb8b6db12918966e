.PHONY: install-selenium

test-interop: install-selenium
test-interop: WDGRID_TEST_REQUIRE := $(WDGRID_TEST_REQUIRE),selenium

# The clients come first: they need a newer Node.js than Debian's, and then share its npm.
install-selenium:
	@interop/install.sh
	@interop/selenium/install.sh >/dev/null
