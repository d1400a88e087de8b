LINT_VERSION := v2.15.0
LINT_DIR := $(CURDIR)/.cache/golangci-lint-$(LINT_VERSION)
LINT := $(LINT_DIR)/golangci-lint

.PHONY: build run test lint sim mutants interop kgo-suite migration chaos bench

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/tercet ./cmd/tercet-sim

run: build
	bin/tercet serve

test:
	CGO_ENABLED=0 go test ./...

lint:
	test -x "$(LINT)" || CGO_ENABLED=0 GOBIN="$(LINT_DIR)" \
		go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	"$(LINT)" run ./...
	"$(LINT)" run --build-tags failpoints ./transport/failpoint ./cmd/...
	cd e2e && "$(LINT)" run --config ../.golangci.yml ./...
	$(MAKE) -C e2e lint

# Every scenario and then the mix. SCENARIO=file runs one scenario, SEED=n replays one seed, and
# SEEDS=count sets how many seeds run.
sim: build
	bin/tercet-sim run $(or $(SCENARIO),--all) $(if $(SEED),--seed $(SEED)) $(if $(SEEDS),--seeds $(SEEDS))

# Each planted bug must be caught. ARGS goes to `tercet-sim mutants`.
mutants:
	CGO_ENABLED=0 go build -tags failpoints -o bin/tercet-sim-failpoints ./cmd/tercet-sim
	bin/tercet-sim-failpoints mutants $(ARGS)

chaos:
	CGO_ENABLED=0 go build -tags failpoints -o bin/tercet-failpoints ./cmd/tercet
	$(MAKE) -C e2e chaos

interop kgo-suite migration bench: build
	$(MAKE) -C e2e $@
