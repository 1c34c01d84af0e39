# `make deb` leaves Debian packages in build/deb. It builds in a copy of the sources, because
# debhelper cleans the tree, writes into it and puts its results beside it.
DEB_SOURCE := $(BUILD)/deb/source

.PHONY: deb
deb:
	@scripts/packages install build deb
	rm -rf $(BUILD)/deb && mkdir -p $(DEB_SOURCE)
	cp -a $(filter-out build $(BUILD) node_modules tests,$(wildcard *)) $(DEB_SOURCE)
	@# packages.txt is the one list of what a build needs.
	sed -i "/^Build-Depends:/ s/$$/, $$(scripts/packages list build | paste -sd,)/" \
		$(DEB_SOURCE)/debian/control
	cd $(DEB_SOURCE) && env -u MAKEFLAGS -u MAKELEVEL dpkg-buildpackage --build=binary --no-sign \
		>../log 2>&1 || { tail -n 40 ../log; exit 1; }
	rm -rf $(DEB_SOURCE)
	@ls $(BUILD)/deb/*.deb
