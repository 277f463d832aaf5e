//go:build linux

// Package postgres runs Debian's PostgreSQL for a test, as the user postgres.
package postgres

import (
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"stowage.dev/stowage/fakes/need"
)

// A Server listens on a socket in Home, where its programs also run.
type Server struct {
	Home string

	t              testing.TB
	programs, data string
	owner          syscall.Credential
}

// Start runs a server with its data in dir, which lies in one of the test's temporary
// directories, until the test ends. Edit may change the command that starts it.
func Start(t testing.TB, dir, options string, edit func(*exec.Cmd)) *Server {
	t.Helper()
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	account, err := user.Lookup("postgres")
	if len(servers) == 0 || err != nil {
		need.Missing(t, "Debian's package postgresql")
	}
	owner, _ := strconv.Atoi(account.Uid)
	group, _ := strconv.Atoi(account.Gid)
	s := &Server{
		Home: t.TempDir(), t: t, programs: filepath.Dir(slices.Max(servers)), data: filepath.Join(dir, "pg"),
		owner: syscall.Credential{Uid: uint32(owner), Gid: uint32(group)},
	}
	err = errors.Join(os.Chown(dir, owner, group), os.Chown(s.Home, owner, group))
	for above := filepath.Dir(dir); len(above) >= len(filepath.Dir(s.Home)); above = filepath.Dir(above) {
		err = errors.Join(err, os.Chmod(above, 0o711))
	}
	if err != nil {
		t.Fatal(err)
	}
	s.Run("initdb", "--no-sync", "--auth=trust")
	start := s.Command("pg_ctl", "start", "--log=log", "--options=-c listen_addresses= -k "+s.Home+" "+options)
	if edit != nil {
		edit(start)
	}
	s.run(start)
	t.Cleanup(func() { s.Run("pg_ctl", "stop", "--mode=immediate") })
	return s
}

// Command returns one of PostgreSQL's programs, set up for this server.
func (s *Server) Command(program string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(s.programs, program), args...)
	command.Dir, command.Env = s.Home, []string{"PGDATA=" + s.data, "PGHOST=" + s.Home}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &s.owner}
	return command
}

// Run runs such a program, which must succeed.
func (s *Server) Run(program string, args ...string) { s.run(s.Command(program, args...)) }

func (s *Server) run(command *exec.Cmd) {
	if output, err := command.CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %v: %s", command.Args, err, output)
	}
}
