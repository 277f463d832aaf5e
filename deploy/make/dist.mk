# VERSION is the last release tag, with the distance from it. A chart's version has
# to be a semantic one, so an untagged commit is a pre-release of 0.0.0.
ifndef VERSION
VERSION := $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || \
	git describe --always --exclude '*' --dirty 2>/dev/null | sed 's/^/v0.0.0-g/' | grep . || echo v0.0.0-dev)
endif
LDFLAGS := -X stowage.dev/stowage/agent/internal/version.release=$(VERSION)

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= bin/dist

GENERATE += commands-doc

.PHONY: dist commands-doc

dist: $(HELM) ## Write the archives, the chart for IMAGE and their checksums to bin/dist
	deploy/tools/dist '$(DIST)' '$(VERSION)' '$(IMAGE)' '-s -w $(LDFLAGS)' $(PLATFORMS)

commands-doc:
	go test ./agent/cmd/stowage -run '^TestCommandReference$$' -update
