# With one setting for every target, the linter, the tests and the binaries share their compiled packages.
export CGO_ENABLED := 0

LINT_VERSION := 2.12.2
LINT_DIR := $(CURDIR)/.cache/golangci-lint-$(LINT_VERSION)
LINT := $(LINT_DIR)/bin/golangci-lint

VERSION := $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
STAMP = -X main.release=$(VERSION) -X main.commit=$(shell git rev-parse HEAD 2>/dev/null)
RELEASE = go build -trimpath -buildvcs=false -ldflags '-s -w $(STAMP)'
PREFIX := $(HOME)/.local
TARGETS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
DIST := dist

.PHONY: install dist install-test
.PHONY: build run test lint lint-go lint-clients sim mutants interop kgo-suite migration chaos bench

build:
	go build -ldflags '$(STAMP)' -o bin/ ./cmd/tercet ./cmd/tercet-sim

run: build
	bin/tercet serve

# Vet is among the linters.
test:
	go test -vet=off ./...

install:
	$(RELEASE) -o "$(PREFIX)/bin/" ./cmd/tercet

# Prints the licences and notices of the modules that are linked for GOOS and GOARCH. Go's own licence is
# among them, as that of golang.org/x.
NOTICES = go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/tercet \
	| sort -u | while read -r module dir; do \
		find "$$dir" -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' \) ! -name '*.go' | sort | while read -r file; do \
			printf '\n==== %s ====\n\n' "$$module$${file\#"$$dir"}"; cat "$$file"; \
		done; \
	done

# An archive for each of TARGETS, and their checksums.
dist:
	rm -rf "$(DIST)"/tercet-* "$(DIST)/SHA256SUMS"
	set -e; for target in $(TARGETS); do \
		name=tercet-$(VERSION)-$$target; \
		export GOOS=$${target%-*} GOARCH=$${target#*-}; \
		$(RELEASE) -o "$(DIST)/$$name/" ./cmd/tercet; \
		$(NOTICES) >"$(DIST)/$$name/THIRD-PARTY-NOTICES.txt"; \
		cp -R README.md docs deploy "$(DIST)/$$name/"; \
		COPYFILE_DISABLE=1 tar -C "$(DIST)" -czf "$(DIST)/$$name.tar.gz" $$name; \
		rm -r "$(DIST)/$$name"; \
	done
	cd "$(DIST)" && $$(command -v sha256sum || echo shasum -a 256) tercet-*.tar.gz >SHA256SUMS

# Follows the README, from an archive and from a clone of the last commit.
install-test:
	$(MAKE) dist DIST=bin/dist TARGETS=$$(go env GOHOSTOS)-$$(go env GOHOSTARCH)
	$(MAKE) -C e2e $@

lint: lint-go lint-clients

# The linter and the compilers that it starts spend memory to collect garbage less often.
lint-go: export GOGC := 400
lint-go: export GOMEMLIMIT := 4GiB
lint-go: $(LINT)
	"$(LINT)" run ./...
	"$(LINT)" run --build-tags failpoints ./transport/failpoint
	cd e2e && "$(LINT)" run --config ../.golangci.yml ./...

# Building the linter takes minutes, so conda-forge's build comes first.
$(LINT):
	micromamba create --yes --quiet --prefix "$(LINT_DIR)" --override-channels --channel conda-forge golangci-lint=$(LINT_VERSION) || \
		GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

lint-clients:
	$(MAKE) -C e2e lint

# Every scenario and then the mix. SCENARIO=file runs one scenario, SEED=n replays one seed, and
# SEEDS=count sets how many seeds run.
sim: build
	bin/tercet-sim run $(or $(SCENARIO),--all) $(if $(SEED),--seed $(SEED)) $(if $(SEEDS),--seeds $(SEEDS))

# Each planted bug must be caught. ARGS goes to `tercet-sim mutants`.
mutants:
	go build -tags failpoints -o bin/tercet-sim-failpoints ./cmd/tercet-sim
	bin/tercet-sim-failpoints mutants $(ARGS)

chaos:
	go build -tags failpoints -o bin/tercet-failpoints ./cmd/tercet
	$(MAKE) -C e2e chaos

interop kgo-suite migration bench: build
	$(MAKE) -C e2e $@
