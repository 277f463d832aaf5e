// Package move carries out Moves. All that a move needs in order to resume is
// marked on its Volumes, so it ends cleanly even if the Move itself is deleted,
// and no tenant can forge it. Each pass reads the live objects, decides by a pure
// function, and takes at most one step for each claim. The source Volume settles
// every race: it is either retired or given back, each by one guarded write.
package move
