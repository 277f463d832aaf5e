package move

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/lineage"
)

func amend(v *v1alpha1.Volume, change func(*lineage.Mark)) {
	m := lineage.MarkOf(v)
	change(&m)
	m.Put(v)
}

func unmark(v *v1alpha1.Volume) {
	delete(v.Labels, v1alpha1.MoveLabel)
	delete(v.Annotations, v1alpha1.MoveLabel)
}

// A key names one Move. The UID keeps what a deleted Move has left behind apart
// from a new Move of the same name.
type key struct {
	namespace, name string
	uid             types.UID
}

func (k key) String() string { return k.namespace + "/" + k.name + "/" + string(k.uid) }

func parseKey(text string) key {
	namespace, rest, _ := strings.Cut(text, "/")
	name, uid, _ := strings.Cut(rest, "/")
	return key{namespace, name, types.UID(uid)}
}

func keyOfMove(m *v1alpha1.Move) key { return key{m.Namespace, m.Name, m.UID} }

func keyOfVolume(v *v1alpha1.Volume) (key, bool) {
	m := lineage.MarkOf(v)
	return key{m.Claim.Namespace, m.Move, types.UID(v.Labels[v1alpha1.MoveLabel])}, m.Move != ""
}
