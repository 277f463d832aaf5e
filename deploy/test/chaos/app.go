//go:build e2e

package chaos

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/deploy/test/chaos/internal/advice"
	"stowage.dev/stowage/deploy/test/chaos/internal/ledger"
	"stowage.dev/stowage/deploy/test/internal/e2e"
)

// app is a workload: a StatefulSet whose one pod writes to one claim or two.
type app struct {
	owner  *tenant
	name   string
	claims []*claim
	notes  *ledger.Notes

	// source is the app whose data this one began with, as of copied.
	source  *app
	copied  ledger.Span
	returns []ledger.Return
	// replaced is the last session whose pod was replaced because it failed.
	replaced string

	// The operator's commands change the rest.
	mutex  sync.Mutex
	losses []ledger.Loss
	// abandoned is true once the tenant has no more use for the app, or its data is given up.
	abandoned atomic.Bool
}

type claim struct {
	name      string
	class     storage
	mebibytes int
	// exposed is true if a full disk may fail a write.
	exposed bool
}

func (c *claim) size() string { return fmt.Sprintf("%dMi", c.mebibytes) }

func (t *tenant) newApp(classes ...storage) *app {
	a := &app{owner: t, name: t.newName()}
	for i, class := range classes {
		c := &claim{name: fmt.Sprintf("%s-%c", a.name, 'x'+i), class: class, mebibytes: class.mebibytes(), exposed: !class.needsNoSpace()}
		a.claims = append(a.claims, c)
		t.apps.Store(advice.Claim{Namespace: t.Namespace, Name: c.name}, a)
	}
	var dirs []string
	for _, node := range nodes {
		dirs = append(dirs, filepath.Join(t.Sandbox.Dir(), node, "log", a.notesDir()))
	}
	a.notes, t.made = ledger.NotesIn(dirs...), append(t.made, a)
	return a
}

// appOf returns nil for a claim that is no tenant's.
func (c *campaign) appOf(claim advice.Claim) *app {
	found, _ := c.apps.Load(claim)
	a, _ := found.(*app)
	return a
}

func (a *app) String() string {
	text := "app " + a.name
	for _, c := range a.claims {
		text += fmt.Sprintf(" %+v", c.class)
	}
	return text
}

// claim returns the name by which commands find all of the app's claims.
func (a *app) claim() string { return a.claims[0].name }
func (a *app) pod() string   { return a.name + "-0" }
func (a *app) isPair() bool  { return len(a.claims) > 1 }

func (a *app) has(name string) bool {
	return slices.ContainsFunc(a.claims, func(c *claim) bool { return c.name == name })
}

// notesDir is below a node's /var/log, which is a directory of this machine: no
// fault touches it, and it can be read while the node is off.
func (a *app) notesDir() string { return filepath.Join("chaos", a.owner.Namespace, a.name) }

// lastSession returns the zero value if there has been none.
func (a *app) lastSession() (ledger.Session, error) {
	sessions, err := a.notes.Sessions()
	if len(sessions) == 0 {
		return ledger.Session{}, err
	}
	return sessions[len(sessions)-1], nil
}

// history reads the notes first, since a loss is announced before any session meets it.
func (a *app) history() (*ledger.History, error) {
	sessions, err := a.notes.Sessions()
	a.mutex.Lock()
	h := &ledger.History{Sessions: sessions, Copied: a.copied, Losses: slices.Clone(a.losses), Returns: a.returns}
	a.mutex.Unlock()
	if a.source != nil {
		var sourceErr error
		h.Source, sourceErr = a.source.history()
		err = errors.Join(err, sourceErr)
	}
	return h, err
}

func (a *app) announce(loss ledger.Loss) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.losses = append(a.losses, loss)
}

// closeLosses records that no command's work on the app is left.
func (a *app) closeLosses() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for i := range a.losses {
		if a.losses[i].Over.IsZero() {
			a.losses[i].Over = time.Now()
		}
	}
}

func (t *tenant) claimObject(c *claim, source *corev1.TypedLocalObjectReference) *corev1.PersistentVolumeClaim {
	object := e2e.NewClaim(c.name, t.classes[c.class], c.size())
	object.Spec.DataSource = source
	if c.class.isBlock() {
		e2e.Block(object)
	}
	return object
}

// rest is long enough to copy a tree that needs a pause of its writers.
const rest = "2500ms"

// statefulSet has Kubernetes replace an evicted pod at once.
func (a *app) statefulSet() *appsv1.StatefulSet {
	selector, template := e2e.Template(a.name, "", e2e.WithImage(writerImage.Name))
	pod := &template.Spec
	container := &pod.Containers[0]
	container.Env = []corev1.EnvVar{
		{Name: "NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}},
		{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.uid"}}},
	}
	container.Command = []string{"writer", "--notes=/notes", "--name=" + a.name, "--node=$(NODE)", "--pod=$(POD)"}
	if backend := a.claims[0].class.backend; backend == directoryBackend || backend == subvolumeBackend && a.isPair() {
		container.Command = append(container.Command, "--rest="+rest)
	}
	pod.Volumes = []corev1.Volume{{Name: "notes", VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: "/var/log/" + a.notesDir(), Type: new(corev1.HostPathDirectoryOrCreate)},
	}}}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "notes", MountPath: "/notes"}}
	for _, c := range a.claims {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: c.name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: c.name},
		}})
		records := "/dev/" + c.name
		if c.class.isBlock() {
			container.VolumeDevices = append(container.VolumeDevices, corev1.VolumeDevice{Name: c.name, DevicePath: records})
		} else {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: c.name, MountPath: "/" + c.name})
			records = "/" + c.name + "/records"
		}
		container.Command = append(container.Command, records)
	}
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: a.name},
		// In order, Kubernetes would not replace a pod that has failed to start.
		Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template, PodManagementPolicy: appsv1.ParallelPodManagement},
	}
}
