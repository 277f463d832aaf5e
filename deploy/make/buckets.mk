GENERATE += cosi-crds

.PHONY: cosi-crds

cosi-crds: $(CONTROLLER_GEN) ## Generate the chart's COSI CRDs from the upstream Go types
	$(CONTROLLER_GEN) crd:maxDescLen=0 output:crd:dir=deploy/chart/files/cosi-crds \
		paths=sigs.k8s.io/container-object-storage-interface/client/apis/objectstorage/v1alpha1
