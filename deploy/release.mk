# Included by the Makefile, which defines VERSION and `build`.

PREFIX ?= /usr/local
DIST ?= dist
DIST_ARCHES ?= amd64 arm64
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || echo 0)

# A tag may not hold a plus sign. `breakwater init` names the image the same way.
IMAGE ?= localhost/breakwater:$(subst +,-,$(VERSION))
IMAGE_ARCH ?= $(shell go env GOARCH)
CONTAINER_TOOL ?= podman
CA_BUNDLE ?= $(firstword $(wildcard /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem))

# $(call release-build,ARCH,FILE). Only the source and the Go version reach the binary.
release-build = CGO_ENABLED=0 GOOS=linux GOARCH=$(1) GOAMD64=v1 GOARM64=v8.0 \
	go build -trimpath -buildvcs=false -ldflags '-s -w -buildid= -X main.version=$(VERSION)' -o $(2) ./cmd/breakwater

.PHONY: completions dist install image

completions: build
	@mkdir -p bin/completions
	bin/breakwater completion bash > bin/completions/breakwater.bash
	bin/breakwater completion zsh > bin/completions/_breakwater
	bin/breakwater completion fish > bin/completions/breakwater.fish

# Files are taken from git's list, so that a stray key under deploy/ is never shipped.
dist: completions ## Write reproducible linux archives and SHA256SUMS to dist/ (needs git and GNU tar)
	@set -e; mkdir -p "$(DIST)"; \
	files=$$(git ls-files README.md CHANGELOG.md docs deploy ':!*.go' ':!*.mk'); \
	for arch in $(DIST_ARCHES); do \
		name="breakwater_$(VERSION)_linux_$$arch"; stage="$(DIST)/$$name"; \
		echo "$$stage.tar.gz"; \
		rm -rf "$$stage"; mkdir "$$stage"; \
		$(call release-build,$$arch,"$$stage/breakwater"); \
		cp --parents $$files "$$stage"; \
		cp -R bin/completions "$$stage"; \
		tar -C "$(DIST)" --format=ustar --sort=name --mtime=@$(SOURCE_DATE_EPOCH) \
			--owner=0 --group=0 --numeric-owner --mode='a-s,a=rX,u+w' -cf "$$stage.tar" "$$name"; \
		gzip -nf "$$stage.tar"; \
		rm -rf "$$stage"; \
	done
	cd "$(DIST)" && sha256sum $(DIST_ARCHES:%=breakwater_$(VERSION)_linux_%.tar.gz) > SHA256SUMS

install: completions ## Install the binary and shell completions under PREFIX (/usr/local)
	umask 022 && mkdir -p "$(DESTDIR)$(PREFIX)" && cd "$(DESTDIR)$(PREFIX)" && \
		mkdir -p bin share/bash-completion/completions share/zsh/site-functions share/fish/vendor_completions.d
	install -m 0755 bin/breakwater "$(DESTDIR)$(PREFIX)/bin/breakwater"
	install -m 0644 bin/completions/breakwater.bash "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/breakwater"
	install -m 0644 bin/completions/_breakwater "$(DESTDIR)$(PREFIX)/share/zsh/site-functions/_breakwater"
	install -m 0644 bin/completions/breakwater.fish "$(DESTDIR)$(PREFIX)/share/fish/vendor_completions.d/breakwater.fish"

image: ## Build the FROM scratch image, localhost/breakwater:VERSION, with podman
	@test -r "$(CA_BUNDLE)" || { echo "No CA roots found: install ca-certificates, or set CA_BUNDLE=FILE." >&2; exit 1; }
	@mkdir -p "$(DIST)/image"
	$(call release-build,$(IMAGE_ARCH),"$(DIST)/image/breakwater")
	chmod 0755 "$(DIST)/image/breakwater"
	install -m 0644 "$(CA_BUNDLE)" "$(DIST)/image/ca-certificates.crt"
	$(CONTAINER_TOOL) build --platform linux/$(IMAGE_ARCH) --build-arg VERSION=$(VERSION) \
		-f deploy/image/Containerfile -t $(IMAGE) "$(DIST)/image"
