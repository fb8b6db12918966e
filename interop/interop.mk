.PHONY: test-interop

test-interop: ## Run real clients, old and new, through a grid on real browsers
	@scripts/install.sh go chromium firefox
	@interop/install.sh
	WDGRID_TEST_REQUIRE=$(WDGRID_TEST_REQUIRE),clients go test -tags interop -count 1 -p 1 -timeout 30m ./interop/...

include interop/selenium/selenium.mk
