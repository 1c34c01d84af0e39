# Readers of profd's outputs that only npm has. Without npm, their tests say that they are skipped.
tests/readers/node_modules/.package-lock.json: tests/readers/package-lock.json
	cd tests/readers && npm ci --silent --ignore-scripts --no-audit --no-fund

test-programs: $(if $(shell command -v npm),tests/readers/node_modules/.package-lock.json)
