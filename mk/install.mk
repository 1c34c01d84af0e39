# `make install` and `make uninstall`, which honour PREFIX and DESTDIR.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
DOCDIR ?= $(DATADIR)/doc/profd
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d

# The daemon reads this path whatever the prefix is.
CONFIG_FILE := /etc/profd/profd.json
UNIT_TEMPLATES := $(wildcard systemd/*.service.in)
INSTALLED_UNITS = $(patsubst systemd/%.in,$(DESTDIR)$(UNITDIR)/%,$(UNIT_TEMPLATES))
PUSH_PAGE := profd-push.service.8
COMPLETIONS = $(DESTDIR)$(DATADIR)/bash-completion/completions

# Only root installing for real may change the running system.
LIVE_INSTALL = $(if $(DESTDIR),,$(filter 0,$(shell id -u)))

.PHONY: install install-programs install-agent install-service install-config install-manual
install: install-programs install-agent install-service install-config install-manual
	$(if $(LIVE_INSTALL),ldconfig)
	$(if $(LIVE_INSTALL),getent group profd >/dev/null || groupadd --system profd)
	$(if $(LIVE_INSTALL),[ ! -d /run/systemd/system ] || systemctl daemon-reload)

install-programs: $(BUILD)/profd $(BUILD)/profctl
	install -D -t $(DESTDIR)$(BINDIR) $^

install-service:
	install -D -m 644 systemd/profd.sysusers $(DESTDIR)$(SYSUSERSDIR)/profd.conf
	for unit in $(INSTALLED_UNITS); do \
		sed 's|@BINDIR@|$(BINDIR)|' systemd/$${unit##*/}.in | \
			install -D -m 644 /dev/stdin $$unit || exit; \
	done

# Never replaces the operator's file.
install-config:
	$(if $(DESTDIR)$(LIVE_INSTALL),install -d $(DESTDIR)$(CONFIG_FILE).d)
	$(if $(DESTDIR)$(LIVE_INSTALL),[ -e $(DESTDIR)$(CONFIG_FILE) ] || \
		install -m 644 systemd/profd.json $(DESTDIR)$(CONFIG_FILE))

# $(call install_man_page,PROGRAM,SECTION). The options come from the program's own --help.
install_man_page = scripts/help-to-man $(BUILD)/$(1) | \
	sed -e 's|@VERSION@|$(VERSION)|; s|@DOCDIR@|$(DOCDIR)|' -e '/@HELP@/ { r /dev/stdin' -e 'd }' \
		man/$(1).$(2).in | install -D -m 644 /dev/stdin $(DESTDIR)$(DATADIR)/man/man$(2)/$(1).$(2)

install-manual: $(BUILD)/profd $(BUILD)/profctl
	$(call install_man_page,profctl,1)
	$(call install_man_page,profd,8)
	sed 's|@VERSION@|$(VERSION)|; s|@DOCDIR@|$(DOCDIR)|' man/$(PUSH_PAGE).in | \
		install -m 644 /dev/stdin $(DESTDIR)$(DATADIR)/man/man8/$(PUSH_PAGE)
	install -D -m 644 -t $(DESTDIR)$(DOCDIR) $(wildcard docs/*.*)
	install -D -m 644 completion/profctl.bash $(COMPLETIONS)/profctl
	ln -sf profctl $(COMPLETIONS)/profd

# Keeps the config and the history.
.PHONY: uninstall
uninstall:
	rm -f $(addprefix $(DESTDIR)$(BINDIR)/,profd profctl) $(INSTALLED_UNITS)
	rm -f $(DESTDIR)$(SYSUSERSDIR)/profd.conf
	rm -f $(DESTDIR)$(LIBDIR)/libprofd.so* $(DESTDIR)$(LIBDIR)/pkgconfig/*profd.pc
	rm -f $(DESTDIR)$(INCLUDEDIR)/profd*.h $(DESTDIR)$(DATADIR)/man/man3/libprofd.3
	rm -f $(DESTDIR)$(DATADIR)/man/man1/profctl.1 $(DESTDIR)$(DATADIR)/man/man8/profd.8
	rm -f $(DESTDIR)$(DATADIR)/man/man8/$(PUSH_PAGE)
	rm -f $(COMPLETIONS)/profctl $(COMPLETIONS)/profd
	rm -f $(addprefix $(DESTDIR)$(DOCDIR)/,$(notdir $(wildcard docs/*.*)))
