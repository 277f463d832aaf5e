GENERATE += snapshot-crds

.PHONY: manifest snapshot-crds

manifest: $(HELM) ## Render deploy/stowage.yaml from the chart
	{ echo '# Rendered from deploy/chart by `make manifest`. Do not edit.'; \
		$(HELM) template stowage deploy/chart --namespace default --kube-version 1.34.0; } > deploy/stowage.yaml.new
	mv deploy/stowage.yaml.new deploy/stowage.yaml

snapshot-crds: $(CONTROLLER_GEN)
	$(CONTROLLER_GEN) crd:maxDescLen=0 output:crd:dir=deploy/chart/files/snapshot-crds \
		paths=github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1
