# The release whose interfaces and data keep working.
RELEASE := c0ce1b5
# Its source, and what is built from that.
RELEASED := $(TOOLS)/release-$(RELEASE)
APIDIFF := $(GO_TOOLS)/apidiff

TESTS += compat
SLOW_TESTS += test-upgrade

.PHONY: compat compat-pools test-upgrade

# The tag is the binary's, so that gRPC is not compiled again.
compat: build $(RELEASED)/stowage $(APIDIFF) $(HELM) ## Check the API, flags, chart, resources, metrics and pools against the release, as root
	go test -run '^TestReleased' ./agent/internal/class ./agent/controller/internal/bucket
	STOWAGE_RELEASED='$(RELEASED)' GOFLAGS='$(GOFLAGS) -tags=grpcnotrace,compat' go test -count=1 -timeout 30m -run '$(RUN)' ./deploy/test/compat

# Files that are named outright import the packages of the module that go runs in.
compat-pools: $(RELEASED)/source ## Have the release write the pools in deploy/test/compat/testdata again, as root
	go test -C '$<' -count=1 $(addprefix $(CURDIR)/deploy/test/compat/,fixture_test.go write_test.go)

test-upgrade: $(RELEASED)/released-image.tar $(IMAGE_TARGET) kubernetes $(HELM) $(SNAPSHOT_CONTROLLER) ## Upgrade a sandbox from the release under writers, as root
	STOWAGE_RELEASED='$(RELEASED)' STOWAGE_SANDBOX= go test -tags e2e -count=1 -v -timeout 30m ./deploy/test/upgrade

# The test programs under deploy are left out, because they are not API.
$(RELEASED)/source:
	@git cat-file -e '$(RELEASE)^{commit}' 2>/dev/null || \
		{ echo 'The released commit $(RELEASE) is not in this checkout. Use a git clone, and in a shallow one run: git fetch --unshallow' >&2; exit 1; }
	rm -rf '$@.new' && mkdir -p '$@.new'
	git archive $(RELEASE) go.mod go.sum agent volume mount fakes $$(git ls-tree --name-only $(RELEASE) internal) Dockerfile .dockerignore deploy/chart deploy/tools | tar -xC '$@.new'
	mv -T '$@.new' '$@'

$(RELEASED)/stowage: | $(RELEASED)/source
	go build -C '$|' -tags grpcnotrace -ldflags '-s -w' -o '$@' ./agent/cmd/stowage

$(RELEASED)/released-image.tar: | $(RELEASED)/source
	cd '$|' && deploy/tools/build-image '$(TOOLS)' localhost/stowage:released '$@'

$(APIDIFF):
	go build -C deploy/tools -o $@ golang.org/x/exp/cmd/apidiff
