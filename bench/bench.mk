.PHONY: bench bench-scale

bench: ## Measure the command beside Selenium Server and two references
	@scripts/install.sh go chromium redis
	jar=$$(interop/selenium/install.sh) && go run ./bench -selenium "$$jar" compare browser

bench-scale: ## Measure one hub with 5,000 nodes, and a million sessions
	@scripts/install.sh go
	go run ./bench scale soak
