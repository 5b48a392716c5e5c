# `make help` lists the targets. docs/development.md says more.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# Flags for the program or `go test` behind a target: make incident ARGS=-h
ARGS ?=
FUZZTIME ?= 10s
# How long `make soak` runs the model test.
MODELFLAGS ?= -model.seeds=20000

# Last on PATH, so that a tool the user already has wins.
export PATH := $(PATH):/usr/sbin:$(CURDIR)/.tools/env/bin
export BREAKWATER_BIN := $(CURDIR)/bin/breakwater

# Everything but the race tests is built this one way, so that the product, the
# test module and the linter share compiled packages.
STATIC := CGO_ENABLED=0 GOFLAGS="$(strip $(shell go env GOFLAGS) -trimpath)"
IN_TEST := $(STATIC) go -C test
NEED := bash .ci/need
# `make lint` runs vet; here it would analyse every dependency a second time.
TESTFLAGS := -vet=off
MODEL := $(STATIC) go test ./proxy/internal/model $(TESTFLAGS) -count=1 -timeout=0 -v
# Memory is traded for time: a cold run analyses all of k8s.io/apiserver.
LINT := $(STATIC) GOGC=400 GOMEMLIMIT=6GiB golangci-lint run ./...

.DEFAULT_GOAL := help
.PHONY: help build demo test compat e2e node lint tools worlds incident faults bench memory peers soak planted fuzz clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build the static binary bin/breakwater
	$(STATIC) go build -ldflags "-X main.version=$(VERSION)" -o bin/breakwater ./cmd/breakwater

demo: build ## Replay the incident without and with Breakwater (needs only Go)
	@$(IN_TEST) run ./demo $(ARGS)

# -count=1, because Go's test cache cannot see that the binary has changed. The worlds
# run apart, since they would take the CPU from tests on real time.
test: build ## Unit tests with the race detector, then worlds, then the binary (-race needs a C compiler)
	go test $(TESTFLAGS) -race ./... $(ARGS)
	$(IN_TEST) test $(TESTFLAGS) ./worlds/... $(ARGS)
	$(IN_TEST) test $(TESTFLAGS) -count=1 -parallel=16 $$(go -C test list ./... | grep -v -e /e2e -e /compat -e /worlds) $(ARGS)

compat: build ## Check that nothing in the last release has broken (needs its commit in git)
	$(IN_TEST) test $(TESTFLAGS) -count=1 ./compat $(ARGS)

e2e: build tools ## Test with a real kube-apiserver, gunicorn, HAProxy, Prometheus and podman
	@$(NEED) haproxy prometheus promtool podman runc systemd-analyze
	$(IN_TEST) test $(TESTFLAGS) -count=1 -p=1 ./e2e/... $(ARGS)

node: ## Test under a real kubelet and systemd, in a QEMU guest (slow; needs root)
	$(STATIC) test/node/run $(ARGS)

# The linter caches findings with absolute paths. Under -trimpath another checkout
# would reuse them, and look for their nolint comments in files that may be gone.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint: ## Run golangci-lint on both modules, tests included
	@$(NEED) golangci-lint
	$(LINT)
	cd test && $(LINT)

tools: ## Install the Kubernetes tools that PATH lacks into .tools/env
	@$(NEED) etcd kube-apiserver kubeadm kubectl kustomize gunicorn helm opa

worlds: ## Play drawn or named worlds on fake time, beside no proxy (needs only Go)
	@$(IN_TEST) run ./worlds/survey $(ARGS)

incident: build ## Benchmark the incident through a real kube-apiserver
	@$(NEED) etcd kube-apiserver gunicorn nginx haproxy
	$(IN_TEST) run ./bench incident $(ARGS)

faults: build ## Benchmark bursts, partial faults and sick replicas beside no proxy and HAProxy
	@$(NEED) etcd kube-apiserver haproxy
	$(IN_TEST) run ./bench faults $(ARGS)

bench: build ## Measure CPU, memory and latency beside nginx, HAProxy and other builds
	@$(NEED) nginx haproxy
	$(IN_TEST) run ./bench cost $(ARGS)

memory: build ## Measure peak memory with many webhooks, and reviews during a large save
	$(IN_TEST) run ./bench memory $(ARGS)

peers: build ## Benchmark five peers with 50,000 users, and a flood of bad tokens
	$(IN_TEST) run ./bench peers $(ARGS)

soak: build ## Ten minutes of mixed load, faults and reloads, then the model at length
	$(IN_TEST) run ./bench soak $(ARGS)
	$(MODEL) -run '^TestModel$$' $(MODELFLAGS)

planted: ## Plant bugs in a copy of the product, and see that the model finds each
	$(MODEL) -run '^TestFindsPlantedBugs$$' -model.plant $(ARGS)

fuzz: ## Run each fuzz target for FUZZTIME
	@set -e; grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9_]*' breaker cmd config proxy | \
	while IFS=': ' read -r file _ target; do \
		echo "$$target in $$(dirname $$file)"; \
		go test -run='^$$' -fuzz="^$$target\$$" -fuzztime=$(FUZZTIME) ./$$(dirname $$file); \
	done

clean: ## Remove what was built
	rm -rf bin dist

include deploy/release.mk
