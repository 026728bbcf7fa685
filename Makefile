BIN := $(CURDIR)/bin
INTEGRATION := test/integration
MODULES := . examples/driver examples/minimal $(INTEGRATION)
PACKAGES := $(addsuffix /...,$(abspath $(MODULES)))

GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
ACTIONLINT := github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
APIDIFF := golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
# The release workflow names this version too.
GORELEASER := 2.11.2

# The binaries are rebuilt only when their pinned versions change.
pinned = $(shell awk '{ for (i = 1; i < NF; i++) if ($$i == "$(1)") print $$(i + 1) }' $(INTEGRATION)/go.mod | grep '^v')
KUBERNETES := $(call pinned,k8s.io/kubernetes)
CONTROL_PLANE := $(BIN)/.control-plane-$(KUBERNETES)-$(call pinned,go.etcd.io/etcd/server/v3)
# Other binaries, or an existing cluster, make the build unnecessary.
SERVERS := $(if $(KUBEBUILDER_ASSETS)$(SLICEKEEPER_KUBECONFIG),,control-plane)
# 1.34 is the first release with DRA on by default.
KUBELETS := $(KUBERNETES:v%=%) 1.34.3

.PHONY: help demo test test-unit test-alerts test-integration test-matrix test-node test-kind soak compat bench lint apidiff release control-plane driver

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: $(SERVERS) driver ## Show the example driver on a real control plane. KEEP=1 leaves it running.
	@go -C $(INTEGRATION) build -o $(BIN)/demo ./cmd/demo
	@$(BIN)/demo $(if $(KEEP),-keep)

test: test-unit test-alerts test-integration ## Run the unit, alert and integration tests.

test-unit: ## Run the tests that need no server.
	go test -race ./...
	go -C examples/driver test ./...
	go -C examples/minimal test ./...

test-alerts: $(BIN)/promtool ## Test the Prometheus alerts. Needs promtool, or Debian's apt to fetch it.
	$(BIN)/promtool test rules metrics/alerts_test.yaml

test-integration: $(SERVERS) driver ## Run the tests on a real control plane.
	go -C $(INTEGRATION) test -count=1 -parallel=4 -timeout=30m $(TEST_FLAGS) $(or $(TEST_PACKAGES),./...)

test-matrix: control-plane driver ## Run them on Kubernetes 1.32 to 1.36, and 1.38. Needs micromamba. VERSIONS selects some.
	hack/matrix.sh $(VERSIONS)

test-node: control-plane driver ## Run the real-node scenarios in QEMU. Needs Debian and micromamba. KUBELETS selects versions.
	set -e; for kubelet in $(KUBELETS); do \
		hack/guest.sh $$kubelet; \
		SLICEKEEPER_NODE=guest go -C $(INTEGRATION) test -count=1 -timeout=45m -v $(TEST_FLAGS) ./realnode; \
	done

test-kind: ## Run those scenarios and the integration tests on kind. Needs Docker. KEEP=1 keeps the cluster.
	hack/kind.sh

soak: SEED := $(or $(SEED),$(strip $(shell od -An -N4 -tu4 /dev/urandom)))
soak: $(SERVERS) ## Run the simulation and the chaos test at length, with new seeds. SEED repeats a run.
	@echo "To repeat this run: make soak SEED=$(SEED)"
	GOGC=400 go -C $(INTEGRATION) test -count=1 -timeout=2h -v ./simulation -seed=$(SEED) -states=1000000 -replays=500 -twins=3000 -nodes=3000 -node-twins=300
	go -C $(INTEGRATION) test -count=1 -timeout=2h -v -run '^TestChaos$$' . -chaos.writes=100000 -chaos.seed=$(SEED)

compat: ## Build and unit-test the library against k8s.io v0.37 and v0.38.
	hack/compat.sh

bench: $(SERVERS) ## Measure this library beside upstream. BENCH_FLAGS=-h lists the options.
	@go -C $(INTEGRATION) build -o $(BIN)/bench ./cmd/bench
	@$(BIN)/bench $(BENCH_FLAGS)

# In one workspace the modules share their dependencies, which are then analysed only once.
lint: $(BIN)/$(notdir $(GOLANGCI_LINT)) $(BIN)/$(notdir $(ACTIONLINT)) ## Build, vet and lint all code, and the workflow.
	set -e; for module in $(MODULES); do go -C $$module mod tidy -diff; done
	set -e; export GOWORK=$(BIN)/go.work; rm -f $$GOWORK; go work init $(abspath $(MODULES)); \
		go build $(PACKAGES); go vet $(PACKAGES); $(BIN)/golangci-lint run $(PACKAGES)
	$(BIN)/actionlint

apidiff: $(BIN)/$(notdir $(APIDIFF)) ## Compare the exported API with the commit BASE.
	hack/apidiff.sh $(BASE)

release: $(BIN)/goreleaser-$(GORELEASER) ## Build kubectl-slicekeeper's archives, checksums and krew manifest into dist. PUBLISH=1 releases a tag.
	$< release --clean $(if $(PUBLISH),,--snapshot) $(RELEASE_FLAGS)

control-plane: $(CONTROL_PLANE) ## Build etcd and the Kubernetes servers into bin.

driver: ## Build the example driver into bin.
	@go -C examples/driver build -o $(BIN)/driver .

$(BIN)/promtool:
	hack/promtool.sh $@

$(BIN)/goreleaser-$(GORELEASER):
	hack/goreleaser.sh $(GORELEASER) $@

$(CONTROL_PLANE):
	@echo "Building etcd and Kubernetes $(KUBERNETES) into bin/. This happens once, and takes about 10 minutes on 2 cores."
	@go -C $(INTEGRATION) build -o $(BIN)/etcd go.etcd.io/etcd/server/v3
	@set -e; for server in kube-apiserver kube-scheduler kube-controller-manager; do \
		echo "  $$server"; \
		go -C $(INTEGRATION) build -o $(BIN)/ -ldflags '-s -w -X k8s.io/component-base/version.gitVersion=$(KUBERNETES)' k8s.io/kubernetes/cmd/$$server; \
	done
	@rm -f $(BIN)/.control-plane-* && touch $@

$(addprefix $(BIN)/,$(notdir $(GOLANGCI_LINT) $(ACTIONLINT) $(APIDIFF))):
	GOBIN=$(BIN) go install $(filter %/$(@F),$(GOLANGCI_LINT) $(ACTIONLINT) $(APIDIFF))
	@touch $@
