package backup

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/controller/internal/cluster"
	"stowage.dev/stowage/agent/internal/client"
	"stowage.dev/stowage/agent/internal/loop"
)

// shownAnnotation holds the UID of the namespace that has had a Backup for a content. So
// one that was deleted stays away, and a namespace that is made anew gets it back.
const shownAnnotation = v1alpha1.Driver + "/shown-in"

func markShown(content *v1alpha1.BackupContent, namespace *corev1.Namespace) {
	metav1.SetMetaDataAnnotation(&content.ObjectMeta, shownAnnotation, string(namespace.UID))
}

func askedOf(content *v1alpha1.BackupContent) cluster.Request {
	return cluster.Request{Object: content, Node: content.Spec.Node}
}

func (s *service) reconcileContent(ctx context.Context, name string) error {
	content, ok := s.contents.Get(name)
	if !ok {
		return nil
	}
	content = content.DeepCopy()
	target, ok := s.targets.Get(content.Spec.Target)
	switch {
	case !ok:
		// The bucket keeps the backup, and a target that is made anew finds it again.
		if live, err := client.Lookup(ctx, s.Client.BackupTargets().Get, content.Spec.Target); live != nil || err != nil {
			return err
		}
		return client.IgnoreNotFound(s.Client.BackupContents().Delete(ctx, name, client.Unchanged(content)))
	case content.Spec.Erase:
		return s.erase(ctx, content, target)
	case content.Status.Unfinished() && (content.Spec.Node != "" || content.Annotations[shownAnnotation] != ""):
		return s.follow(ctx, content)
	case content.Status.Phase != v1alpha1.BackupReady:
		return nil
	}
	content, err := s.show(ctx, content, target)
	if err != nil || answered(content.Spec.Verify, content.Status.Verification) {
		return err
	}
	return s.verify(ctx, content, target)
}

// follow keeps a backup that is not made yet with its volumes, as they move and grow.
func (s *service) follow(ctx context.Context, content *v1alpha1.BackupContent) error {
	var names []string
	for _, member := range content.Spec.Members {
		claim, ok := s.Claims.Get(content.Spec.Namespace + "/" + member.Claim.Name)
		if !ok || claim.UID != member.Claim.UID {
			return s.giveUp(ctx, content, member.Claim.Name)
		}
		names = append(names, claim.Name)
	}
	// In the middle of a move there is no place, and the next look finds one.
	if changed := content.DeepCopy(); s.place(&changed.Spec, names) == nil &&
		(changed.Spec.Node != content.Spec.Node || !slices.EqualFunc(changed.Spec.Members, content.Spec.Members, sameCopy)) {
		if _, err := s.changeContent(ctx, content, changed); err != nil {
			return err
		}
	}
	return loop.RetryIn(lookAgain)
}

func sameCopy(a, b v1alpha1.BackupMember) bool {
	return a.Handle == b.Handle && a.Epoch == b.Epoch && a.Size.Equal(b.Size) && a.OverheadBytes == b.OverheadBytes
}

// giveUp fails a backup whose claim has gone. A try that is under way holds the data, and may finish.
func (s *service) giveUp(ctx context.Context, content *v1alpha1.BackupContent, claim string) error {
	status := content.Status
	if status.Phase == v1alpha1.BackupRunning && status.Reason == "" && s.NodeReady(content.Spec.Node) {
		return loop.RetryIn(lookAgain)
	}
	content, err := s.dismissNode(ctx, content)
	if err != nil {
		return err
	}
	status.Phase, status.Progress = v1alpha1.BackupFailed, nil
	status.Reason, status.Message = v1alpha1.ReasonClaimGone, fmt.Sprintf("claim %s was deleted before it was backed up", claim)
	return s.writeContent(ctx, content, status)
}

// dismissNode makes the node stop, and the admission policy refuse what it still writes.
func (s *service) dismissNode(ctx context.Context, content *v1alpha1.BackupContent) (*v1alpha1.BackupContent, error) {
	changed := content.DeepCopy()
	changed.Spec.Node = ""
	return s.changeContent(ctx, content, changed)
}

// show gives a backup that was found in the bucket a Backup in its namespace.
func (s *service) show(ctx context.Context, content *v1alpha1.BackupContent, target *v1alpha1.BackupTarget) (*v1alpha1.BackupContent, error) {
	spec := content.Spec
	namespace, ok := s.namespaces.Get(spec.Namespace)
	if !ok || namespace.DeletionTimestamp != nil || target.Admits(spec.Namespace) != nil || content.Annotations[shownAnnotation] == string(namespace.UID) {
		return content, nil
	}
	if !slices.ContainsFunc(s.backupsOf(content.Name), func(b *v1alpha1.Backup) bool { return b.Namespace == spec.Namespace }) {
		if err := s.createBackup(ctx, content); err != nil {
			return nil, fmt.Errorf("show backup %s in namespace %s: %w", spec.Name, spec.Namespace, err)
		}
	}
	changed := content.DeepCopy()
	markShown(changed, namespace)
	return s.changeContent(ctx, content, changed)
}

func (s *service) createBackup(ctx context.Context, content *v1alpha1.BackupContent) error {
	spec, backups := content.Spec, s.Client.Backups(content.Spec.Namespace)
	for _, name := range []string{spec.Name, fmt.Sprintf("%s-%.8s", spec.Name, spec.ID)} {
		b := &v1alpha1.Backup{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.BackupSpec{Target: spec.Target, Content: content.Name}}
		if _, err := backups.Create(ctx, b, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		if other, err := backups.Get(ctx, name, metav1.GetOptions{}); err != nil || other.Spec.Content == content.Name {
			return err
		}
	}
	return nil
}
