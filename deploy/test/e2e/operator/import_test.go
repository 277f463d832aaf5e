//go:build e2e

package operator

import (
	"fmt"
	"testing"

	"stowage.dev/stowage/deploy/test/internal/e2e"
)

// fingerprint prints all that an import must keep of the tree in the current directory.
const fingerprint = `find . ! -name lost+found ! -type d | sort | xargs stat -c '%N %a %u:%g %h %s'
stat -c '%n %a %u:%g %Y' db db/table; stat -c %a .; md5sum db/table db/link`

// foreign makes the claim data, bound to a directory on node2 with 20 MiB in it.
// Source is "hostPath" with a provisioner, as local-path-provisioner makes them, or "local".
func (u user) foreign(source, provisioner, size string) (pv, dir string) {
	u.t.Helper()
	pv, dir = "old-"+u.Namespace, "/var/lib/other/"+u.Namespace
	u.OnHost("node2", fmt.Sprintf(`mkdir -p %[1]s/db; cd %[1]s; head -c 20971520 /dev/urandom > db/table
		ln db/table db/link; ln -s db/table latest; chown -R 999:998 db; chmod 700 db; chmod 777 .`, dir))
	policy, annotations := "Retain", ""
	if provisioner != "" {
		policy, annotations = "Delete", "pv.kubernetes.io/provisioned-by: "+provisioner
	}
	u.Apply(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s, annotations: {%[2]s}}
spec:
  %[3]s: {path: %[4]s}
  capacity: {storage: %[5]s}
  accessModes: [ReadWriteOnce]
  storageClassName: local-path
  persistentVolumeReclaimPolicy: %[6]s
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node2]}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, labels: {app: db}, annotations: {owner: shop}}
spec: {volumeName: %[1]s, storageClassName: local-path, accessModes: [ReadWriteOnce], resources: {requests: {storage: %[5]s}}}
`, pv, annotations, source, dir, size, policy))
	u.t.Cleanup(func() { u.Kubectl("delete", "pv", pv, "--ignore-not-found", "--wait=false") })
	u.Bound("data")
	return pv, dir
}

func (u user) policyOf(pv string) string {
	u.t.Helper()
	return u.Kubectl("get", "pv", pv, "-o", "jsonpath={.spec.persistentVolumeReclaimPolicy}")
}

func TestImport(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	original, dir := u.foreign("hostPath", "rancher.io/local-path", "16Mi")
	u.Run("app", "data")
	before := u.Exec("app", "cd /data; "+fingerprint)
	u.fails("import data --yes", "", "in use", "pod app")
	u.DeletePod("app")

	u.does("import data --dry-run", "set PersistentVolume "+original+" to Retain")
	u.equal("the policy after a dry run", u.policyOf(original), "Delete")
	// Nothing held the files to the claim's size.
	u.fails("import data --yes", "", "larger --size")
	u.equal("the volume after a refusal", u.Bound("data").Name, original)

	u.does("import data --yes --size 64Mi")
	u.does("import data --yes", "Stowage's already")
	claim := u.claim("data")
	u.equal("the new claim", fmt.Sprint(*claim.Spec.StorageClassName, " ", claim.Labels, " ", claim.Annotations["owner"]), "stowage map[app:db] shop")
	u.equal("the pod's node", u.Run("app", "data").Spec.NodeName, "node2")
	u.equal("the files", u.Exec("app", "cd /data; "+fingerprint), before)

	u.equal("the original's policy", u.policyOf(original), "Retain")
	u.OnHost("node2", "test -s "+dir+"/db/table")
	u.sees("status", "stowage discard "+original)
	u.does("discard --yes "+original, "rancher.io/local-path erases "+dir)
	u.equal("the discarded original's policy", u.policyOf(original), "Delete")
	u.Clean()
}

func TestImportResumes(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	original, dir := u.foreign("local", "", "32Mi")
	// This holds the import just before its worst moment, when there is no claim.
	u.Kubectl("patch", "pvc", "data", "--type=json", "--patch", `[{"op": "add", "path": "/metadata/finalizers/-", "value": "example.org/hold"}]`)
	first := u.Command(e2e.Path("bin/stowage"), "import", "data", "--yes", "--class=stowage-directory", "-n", u.Namespace)
	u.NoError(first.Start())
	u.Eventually("the import to let the old claim go", func() error {
		if claim := u.claim("data"); claim.DeletionTimestamp == nil || len(claim.Finalizers) > 1 {
			return fmt.Errorf("its finalizers are %v", claim.Finalizers)
		}
		return nil
	})
	u.NoError(first.Process.Kill())
	if first.Wait() == nil {
		t.Fatal("the import ended by itself")
	}
	u.Kubectl("patch", "pvc", "data", "--patch", `{"metadata": {"finalizers": null}}`)
	u.Kubectl("wait", "--for=delete", "pvc/data")

	u.sees("status", "its import has not finished")
	saved := u.Kubectl("get", "pv", original, "-o", `jsonpath={.metadata.annotations.stowage\.dev/import-claim}`)
	u.does("import data --yes", "with class stowage-directory")

	// This leaves the original as it is when the command dies just before its last write.
	u.Kubectl("annotate", "pv", original, "stowage.dev/import-claim="+saved, "stowage.dev/imported-to-")
	u.does("move data --to node1")
	u.sees("status", "run `stowage import data -n "+u.Namespace+"` again")
	u.does("import data --yes", "whose volume has moved on since")
	u.Run("app", "data")
	u.equal("the table", u.Exec("app", "md5sum < /data/db/table"), u.OnHost("node2", "md5sum < "+dir+"/db/table"))
	u.equal("the backend", u.VolumeOf("data").Spec.Backend, "directory")
	u.does("discard --yes "+original, "its files stay in "+dir)
	u.Clean()
}
