package usage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/agent/cli/internal/inventory"
	"stowage.dev/stowage/agent/internal/client"
)

const scrapeTimeout = 15 * time.Second

type copyKey struct{ handle, pool string }

// scrape reads an agent's metrics through the API server. Usage is in no object,
// because every write to a volume would then be a write to etcd.
func scrape(ctx context.Context, c *client.Set, in *inventory.Inventory, node string) (map[copyKey]int64, error) {
	if trouble := in.NodeTrouble(node); trouble != nil {
		return nil, errors.New(trouble.Problem)
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	agent := in.Agent(node)
	text, err := c.Kube.CoreV1().Pods(agent.Namespace).ProxyGet("http", agent.Name, httpPort(agent), "metrics", nil).DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the metrics of pod %s: %w", agent.Name, err)
	}
	return parse(text)
}

// httpPort returns the port's number: the proxy takes no names.
func httpPort(agent *corev1.Pod) string {
	for _, container := range agent.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == "http" {
				return strconv.Itoa(int(port.ContainerPort))
			}
		}
	}
	return ""
}

func parse(text []byte) (map[copyKey]int64, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("parse the agent's metrics: %w", err)
	}
	used := map[copyKey]int64{}
	for _, metric := range families["stowage_volume_used_bytes"].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		used[copyKey{labels["volume"], labels["pool"]}] = int64(metric.GetGauge().GetValue())
	}
	return used, nil
}
