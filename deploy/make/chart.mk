HELM ?= helm
CONTROLLER_GEN ?= controller-gen

.PHONY: manifest snapshot-crds

manifest: ## Render deploy/stowage.yaml from the chart
	@mkdir -p bin
	echo '# Rendered from deploy/chart by `make manifest`. Do not edit.' > bin/stowage.yaml
	$(HELM) template stowage deploy/chart --namespace default --kube-version 1.34.0 >> bin/stowage.yaml
	mv bin/stowage.yaml deploy/stowage.yaml

snapshot-crds: ## Generate the chart's snapshot CRDs from the upstream Go types
	$(CONTROLLER_GEN) crd:maxDescLen=0 output:crd:dir=deploy/chart/files/snapshot-crds \
		paths=github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1
