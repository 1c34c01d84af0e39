# The flame graph page is joined into one file and compiled into profctl. Only its lint needs Node.
CLI_LIBS += -lmicrohttpd -pthread

$(BUILD)/gen/page.html: cli/web/bundle $(wildcard cli/web/page/*)
	@mkdir -p $(@D)
	cli/web/bundle >$@

$(BUILD)/obj/cli/web/page.o: $(BUILD)/gen/page.html
$(BUILD)/obj/cli/web/page.o: PROJECT_CFLAGS += -Wa,-I$(BUILD)/gen

cli/web/node_modules/.package-lock.json: cli/web/package-lock.json
	cd cli/web && npm ci --ignore-scripts --no-audit --no-fund

.PHONY: lint-web
lint-web: cli/web/node_modules/.package-lock.json
	@cd cli/web && npx prettier --log-level warn --check page/*.js page/*.css eslint.config.js
	@cd cli/web && npx eslint page && npx tsc
