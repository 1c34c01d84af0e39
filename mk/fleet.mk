# One ClickHouse, three hosts that push to it, and a report across them. Needs root, as demo does.
.PHONY: fleet-demo
fleet-demo:
	@scripts/packages install build demo fleet-demo
	@echo "Building profd..." >&2
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@tests/run --exec scripts/fleet-demo
