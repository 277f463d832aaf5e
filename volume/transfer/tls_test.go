package transfer

import (
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"net"
	"testing"
)

type accepted struct {
	conn net.Conn
	key  ed25519.PublicKey
	err  error
}

func identity(t testing.TB) *Identity {
	t.Helper()
	made, err := NewIdentity()
	check(t, err)
	return made
}

// acceptOne returns an address, and what becomes of the first connection to it.
func acceptOne(t testing.TB, server *Identity) (string, <-chan accepted) {
	t.Helper()
	listener, err := Listen(t.Context(), "127.0.0.1:0")
	check(t, err)
	result := make(chan accepted, 1)
	go func() {
		defer listener.Close()
		var a accepted
		raw, err := listener.Accept()
		if a.err = err; err == nil {
			t.Cleanup(func() { _ = raw.Close() })
			a.conn, a.key, a.err = server.Accept(t.Context(), raw)
		}
		result <- a
	}()
	return listener.Addr().String(), result
}

func TestBothSidesLearnWhoTheOtherIs(t *testing.T) {
	server, client := identity(t), identity(t)
	address, result := acceptOne(t, server)
	conn, err := client.Dial(t.Context(), address, server.PublicKey())
	check(t, err)
	defer conn.Close()
	if got := <-result; got.err != nil || !got.key.Equal(client.PublicKey()) {
		t.Errorf("the server saw the key %x: %v", got.key, got.err)
	}
}

func TestServerWithAnotherKeyIsRefused(t *testing.T) {
	address, result := acceptOne(t, identity(t))
	if _, err := identity(t).Dial(t.Context(), address, identity(t).PublicKey()); !errors.Is(err, ErrWrongKey) {
		t.Errorf("got %v", err)
	}
	if (<-result).err == nil {
		t.Error("the server took the connection for good")
	}
}

func TestClientMustHoldItsKey(t *testing.T) {
	borrowed := identity(t).certificate
	borrowed.PrivateKey = identity(t).certificate.PrivateKey
	for name, certificates := range map[string][]tls.Certificate{"no certificate": nil, "another's certificate": {borrowed}} {
		address, result := acceptOne(t, identity(t))
		conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true, Certificates: certificates})
		check(t, err)
		if got := <-result; got.err == nil {
			t.Errorf("%s was accepted as %x", name, got.key)
		}
		_ = conn.Close()
	}
}
