package claimlock

import (
	"bytes"
	"crypto/sha256"

	"k8s.io/apimachinery/pkg/types"
)

// rank returns how many peers stand before self in a claim's line. Every
// replica computes the same order (rendezvous hashing), and one that joins or
// leaves does not reorder the others. A holder whose lock ran out is presumed
// dead, and passed as skip.
func rank(claim types.UID, self string, peers []string, skip string) int {
	own, ahead := ticket(claim, self), 0
	for _, peer := range peers {
		if peer != skip && bytes.Compare(ticket(claim, peer), own) < 0 {
			ahead++
		}
	}
	return ahead
}

func ticket(claim types.UID, replica string) []byte {
	sum := sha256.Sum256([]byte(string(claim) + "/" + replica))
	return sum[:]
}
