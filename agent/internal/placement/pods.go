package placement

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resources "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	storage "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"stowage.dev/stowage/agent/internal/class"
)

// A trial asks whether the scheduler would put a pod on a node.
type trial struct {
	*Cluster

	node *corev1.Node
	pod  *tenant
	// group moves with the pod, and includes it. The others stay where they are.
	group, others []*tenant
}

// admits applies the scheduler's hard rules, and returns the first that fails.
func (c *Cluster) admits(node *corev1.Node, pod *tenant, group []*tenant) error {
	t := trial{Cluster: c, node: node, pod: pod, group: group}
	for _, other := range c.tenants {
		if c.nodes[other.node] != nil && !slices.Contains(group, other) {
			t.others = append(t.others, other)
		}
	}
	for _, rule := range []func() error{
		t.nodeAffinity, t.taints, t.foreignVolumes, t.resources, t.hostPorts, t.antiAffinity, t.affinity, t.spread,
	} {
		if err := rule(); err != nil {
			return err
		}
	}
	return nil
}

func (t trial) selects(node *corev1.Node) bool {
	// A term that does not parse matches no node, for the scheduler too.
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(t.pod.Pod).Match(node)
	return matches
}

func (t trial) nodeAffinity() error {
	if !t.selects(t.node) {
		return errors.New("its node selector or affinity excludes the node")
	}
	return nil
}

func (t trial) untolerated(node *corev1.Node) (corev1.Taint, bool) {
	hard := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	return scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, t.pod.Spec.Tolerations, hard, true)
}

func (t trial) taints() error {
	if taint, found := t.untolerated(t.node); found {
		return fmt.Errorf("it does not tolerate the taint %s", taint.ToString())
	}
	return nil
}

func (t trial) foreignVolumes() error {
	for _, key := range t.pod.claims {
		if pv := t.persistentVolume(key); pv != nil && class.Handle(pv) == "" && storage.CheckNodeAffinity(pv, t.node.Labels) != nil {
			return fmt.Errorf("its claim %s, which is not Stowage's, cannot be reached from the node", key.Name)
		}
	}
	return nil
}

// neighbours returns the other pods that exist and will be on the node.
func (t trial) neighbours() []*tenant {
	return slices.DeleteFunc(slices.Clone(t.others), func(other *tenant) bool {
		return other.absent || other.node != t.node.Name
	})
}

func requests(pod *tenant) corev1.ResourceList {
	list := resources.PodRequests(pod.Pod, resources.PodResourcesOptions{})
	list[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return list
}

func (t trial) resources() error {
	total := corev1.ResourceList{}
	for _, pod := range append(t.neighbours(), t.group...) {
		for name, amount := range requests(pod) {
			amount.Add(total[name])
			total[name] = amount
		}
	}
	own := requests(t.pod)
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if wanted, sum := own[name], total[name]; !wanted.IsZero() && sum.Cmp(t.node.Status.Allocatable[name]) > 0 {
			return fmt.Errorf("the node has too little %s left", name)
		}
	}
	return nil
}

func hostPortsOf(pod *tenant) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

func (t trial) hostPorts() error {
	everywhere := func(port corev1.ContainerPort) bool { return port.HostIP == "" || port.HostIP == "0.0.0.0" }
	for _, own := range hostPortsOf(t.pod) {
		for _, other := range t.neighbours() {
			if slices.ContainsFunc(hostPortsOf(other), func(port corev1.ContainerPort) bool {
				return port.HostPort == own.HostPort && port.Protocol == own.Protocol &&
					(port.HostIP == own.HostIP || everywhere(port) || everywhere(own))
			}) {
				return fmt.Errorf("pod %s has its host port %d", keyOf(other), own.HostPort)
			}
		}
	}
	return nil
}

func matches(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

// concerns reports whether a term of one pod speaks of another.
func (t trial) concerns(term corev1.PodAffinityTerm, owner, other *tenant) bool {
	inScope := slices.Contains(term.Namespaces, other.Namespace)
	if term.NamespaceSelector == nil && len(term.Namespaces) == 0 {
		inScope = other.Namespace == owner.Namespace
	} else if namespace := t.namespaces[other.Namespace]; namespace != nil && !inScope {
		inScope = matches(term.NamespaceSelector, namespace.Labels)
	}
	return inScope && matches(term.LabelSelector, other.Labels)
}

// near reports whether another pod is in the node's domain of a topology.
func (t trial) near(other *tenant, topology string) bool {
	here, labelled := t.node.Labels[topology]
	there, alsoLabelled := t.nodes[other.node].Labels[topology]
	return labelled && alsoLabelled && here == there
}

// repels reports whether a term of owner keeps it apart from other, where stayer
// is the one of the two that is not moving.
func (t trial) repels(owner, other, stayer *tenant) bool {
	if owner.Spec.Affinity == nil || owner.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	return slices.ContainsFunc(owner.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		func(term corev1.PodAffinityTerm) bool {
			return t.near(stayer, term.TopologyKey) && t.concerns(term, owner, other)
		})
}

func (t trial) antiAffinity() error {
	for _, other := range t.others {
		if t.repels(t.pod, other, other) || t.repels(other, t.pod, other) {
			return fmt.Errorf("anti-affinity keeps it apart from pod %s", keyOf(other))
		}
	}
	return nil
}

func (t trial) affinity() error {
	if t.pod.Spec.Affinity == nil || t.pod.Spec.Affinity.PodAffinity == nil {
		return nil
	}
	for _, term := range t.pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		concerned := func(other *tenant) bool { return !other.absent && t.concerns(term, t.pod, other) }
		met := slices.ContainsFunc(t.others, func(other *tenant) bool { return concerned(other) && t.near(other, term.TopologyKey) }) ||
			slices.ContainsFunc(t.group, func(other *tenant) bool { return other != t.pod && concerned(other) })
		// The first of several pods that want each other may go anywhere.
		first := t.concerns(term, t.pod, t.pod) && !slices.ContainsFunc(t.others, concerned)
		if _, labelled := t.node.Labels[term.TopologyKey]; !labelled || !met && !first {
			return fmt.Errorf("the pods that it has affinity for are not in the node's %s", term.TopologyKey)
		}
	}
	return nil
}

func (t trial) spread() error {
	for _, rule := range t.pod.Spec.TopologySpreadConstraints {
		if rule.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		domain, labelled := t.node.Labels[rule.TopologyKey]
		if !labelled {
			return fmt.Errorf("it spreads over %s, and the node has no such label", rule.TopologyKey)
		}
		counts, fewest := t.census(rule), 0
		if len(counts) > 0 && (rule.MinDomains == nil || len(counts) >= int(*rule.MinDomains)) {
			fewest = slices.Min(slices.Collect(maps.Values(counts)))
		}
		if matches(rule.LabelSelector, t.pod.Labels) {
			counts[domain]++
		}
		if counts[domain]-fewest > int(rule.MaxSkew) {
			return fmt.Errorf("it would break its spread over %s", rule.TopologyKey)
		}
	}
	return nil
}

// census counts a rule's pods in each of the domains that the rule reckons with.
func (t trial) census(rule corev1.TopologySpreadConstraint) map[string]int {
	is := func(policy *corev1.NodeInclusionPolicy, value corev1.NodeInclusionPolicy) bool {
		return policy != nil && *policy == value
	}
	counts, domains := map[string]int{}, map[string]string{}
	for name, node := range t.nodes {
		domain, labelled := node.Labels[rule.TopologyKey]
		_, tainted := t.untolerated(node)
		excluded := !is(rule.NodeAffinityPolicy, corev1.NodeInclusionPolicyIgnore) && !t.selects(node) ||
			is(rule.NodeTaintsPolicy, corev1.NodeInclusionPolicyHonor) && tainted
		if labelled && !excluded {
			counts[domain], domains[name] = 0, domain
		}
	}
	for _, other := range t.others {
		domain, counted := domains[other.node]
		if counted && !other.absent && other.Namespace == t.pod.Namespace && matches(rule.LabelSelector, other.Labels) {
			counts[domain]++
		}
	}
	return counts
}
