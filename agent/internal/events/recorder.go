// Package events records Kubernetes events, and keeps a loop that meets the same
// trouble on every pass from saying so more than once.
package events

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

const (
	// Repeat is how long a message is held back after it was sent. The API
	// server drops an event after an hour, so a lasting cause is told again.
	Repeat = 45 * time.Minute
	// remembered bounds the memory spent on messages already sent.
	remembered = 4096
)

// Object is something that an event can be about.
type Object interface {
	runtime.Object
	metav1.Object
}

// Recorder sends events.
type Recorder struct {
	// EventRecorder sends without holding anything back.
	record.EventRecorder

	sent *cache.LRUExpireCache
}

// Start returns a recorder that sends to the cluster until ctx ends. It knows
// the core kinds, Stowage's, and those that the register functions add.
func Start(ctx context.Context, kube kubernetes.Interface, source corev1.EventSource,
	register ...func(*runtime.Scheme) error,
) (*Recorder, error) {
	kinds := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(append(register, corev1.AddToScheme, v1alpha1.AddToScheme)...)
	if err := builder.AddToScheme(kinds); err != nil {
		return nil, err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: kube.CoreV1().Events("")})
	return Wrap(broadcaster.NewRecorder(kinds, source)), nil
}

// Wrap returns a recorder that sends through another.
func Wrap(recorder record.EventRecorder) *Recorder {
	return &Recorder{EventRecorder: recorder, sent: cache.NewLRUExpireCache(remembered)}
}

// Warn sends and logs a warning, unless it is the last one that the object got
// for this reason.
func (r *Recorder) Warn(object Object, reason, message string) {
	r.once(object, corev1.EventTypeWarning, reason, message)
}

// Inform is Warn for what is no trouble.
func (r *Recorder) Inform(object Object, reason, message string) {
	r.once(object, corev1.EventTypeNormal, reason, message)
}

// Forget says that a trouble is over, so that it is told again if it returns.
func (r *Recorder) Forget(object Object, reason string) {
	r.sent.Remove(topic{object.GetUID(), reason})
}

type topic struct {
	object types.UID
	reason string
}

func (r *Recorder) once(object Object, severity, reason, message string) {
	key := topic{object.GetUID(), reason}
	if last, ok := r.sent.Get(key); ok && last == message {
		return
	}
	r.sent.Add(key, message, Repeat)
	klog.InfoS("Event", "object", klog.KObj(object), "type", severity, "reason", reason, "message", message)
	r.Event(object, severity, reason, message)
}
