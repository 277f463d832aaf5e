# KERNEL is a Debian package of an amd64 kernel, by default this Debian's own.
KERNEL ?=
# Debian 11's is Linux 5.10.
OLD_KERNEL := $(TOOLS)/kernel-bullseye.deb

SLOW_TESTS += test-old-kernel

.PHONY: test-kernel test-old-kernel

# Each package gets a machine of its own, and the slowest come first. A test that
# meets a known gap of the kernel skips the rest of itself, and -v shows why.
test-kernel: ## Run the kernel tests in an emulated machine; KERNEL names a linux-image .deb
	KERNEL_PACKAGE='$(abspath $(KERNEL))' go test -tags vm -count=1 -v -short -timeout 60m -run '$(RUN)' -exec '$(CURDIR)/deploy/tools/vm $(TOOLS)/vm' \
		$(addprefix ./volume/,image pool volumetest directory subvolume transfer internal/changes) ./mount/...

test-old-kernel: $(OLD_KERNEL) ## Run the kernel tests under Linux 5.10
	$(MAKE) --no-print-directory test-kernel KERNEL='$<'

$(OLD_KERNEL):
	deploy/tools/kernel-package bullseye '$@'
