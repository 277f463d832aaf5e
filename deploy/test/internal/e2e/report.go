//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"stowage.dev/stowage/deploy/test/internal/sandbox"
)

// reports are those of the tests that failed. They are printed when all tests have ended,
// so that each failure stays beside its FAIL line: a CI log may keep only the lines around that.
var reports struct {
	sync.Mutex
	strings.Builder
}

func keepReport(test, report string) {
	reports.Lock()
	defer reports.Unlock()
	fmt.Fprintf(&reports, "\n=== REPORT %s\n%s", test, report)
}

func printReports() {
	reports.Lock()
	defer reports.Unlock()
	fmt.Print(reports.String())
}

// report describes a namespace and Stowage's own state, to explain a failure.
func (c *Cluster) report(ctx context.Context, namespace string) string {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var report strings.Builder
	for _, args := range []string{
		"get pods,pvc --output=wide --namespace=" + namespace,
		"get events --sort-by=.metadata.resourceVersion --namespace=" + namespace,
		"get pools.stowage.dev,volumes.stowage.dev,snapshots.stowage.dev,moves.stowage.dev,schedules.stowage.dev,backups.stowage.dev,standbys.stowage.dev --output=wide --namespace=" + namespace,
		"get pods --output=wide --namespace=" + SystemNamespace,
		"logs --selector=app.kubernetes.io/component --tail=25 --prefix --ignore-errors --namespace=" + SystemNamespace,
	} {
		output, err := c.Sandbox.Command(ctx, sandbox.Control, "kubectl", strings.Fields(args)...).CombinedOutput()
		fmt.Fprintf(&report, "\n$ kubectl %s\n%s", args, lastLines(string(output), 120))
		if err != nil {
			fmt.Fprintln(&report, err)
		}
	}
	return report.String()
}

func lastLines(text string, count int) string {
	lines := strings.SplitAfter(text, "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "")
}
