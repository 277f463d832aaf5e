package mount

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	formatTimeout = 10 * time.Minute
	checkTimeout  = 6 * time.Hour
	// outputLimit keeps a checker's output small enough for an object's status.
	outputLimit = 16 << 10
)

// tail keeps the last outputLimit bytes written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	if extra := len(*t) - outputLimit; extra > 0 {
		*t = append((*t)[:0], (*t)[extra:]...)
	}
	return len(p), nil
}

// run runs a program, with no shell, and returns the end of its output.
func run(ctx context.Context, timeout time.Duration, input, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var output tail
	command := exec.CommandContext(ctx, name, args...)
	command.Env = append(os.Environ(), "LC_ALL=C")
	command.Stdin = strings.NewReader(input)
	command.Stdout, command.Stderr = &output, &output
	command.WaitDelay = 5 * time.Second
	err := command.Run()
	text := strings.ToValidUTF8(strings.TrimSpace(string(output)), "?")
	if err != nil {
		return text, fmt.Errorf("%s: %w: %s", name, errors.Join(err, ctx.Err()), lastLines(text, 3))
	}
	return text, nil
}

func lastLines(text string, count int) string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	return strings.Join(lines[max(0, len(lines)-count):], "; ")
}

// exitCode returns the status with which run's program ended, or -1 if it did not exit.
func exitCode(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}
