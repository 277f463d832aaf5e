package advice

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Item is one entry of `stowage status`.
type Item struct{ Object, Node, Problem, Cure string }

var claimMention = regexp.MustCompile(`claim ` + claimPattern)

// Claim returns the one that the item is about, or the zero value.
func (i Item) Claim() Claim {
	if match := claimMention.FindStringSubmatch(i.Object + " " + i.Problem); match != nil {
		return Claim{match[1], match[2]}
	}
	return Claim{}
}

// Facts answer the conditions in an item's cure, as only a person can.
type Facts struct {
	// Gone lists the pools of the item's node whose disks are gone for good. NodeGone is true if all are.
	Gone     []string
	NodeGone bool
	// NoBetterCopy is true if the claim's data was on such a disk, or nobody wants it.
	NoBetterCopy bool
	// Busy is true if a command for the claim may still be running.
	Busy bool
}

// Command is the arguments of `stowage`.
type Command []string

func (c Command) String() string { return strings.Join(c, " ") }

// Is reports whether a command starts with some words.
func (c Command) Is(words string) bool { return strings.HasPrefix(c.String()+" ", words+" ") }

// Flag returns a flag's value, or "".
func (c Command) Flag(name string) string {
	if at := slices.Index(c, name); at >= 0 && at+1 < len(c) {
		return c[at+1]
	}
	return ""
}

var (
	quoted = regexp.MustCompile("`stowage ([^`]+)`")
	// A command with a word in capitals is for a person to complete.
	placeholder = regexp.MustCompile(`\b[A-Z]{4,}\b`)
)

// preference has the commands that change something. Data is saved before it is given up,
// but of two cures for a spare copy, the one that erases it is the harder test.
var preference = []string{
	"failover", "backup restore", "recover --salvage", "forget", "discard", "standby", "recover",
	"import", "move", "repair", "reidentify", "backup create", "claim apply",
}

// Commands returns those of a cure whose conditions hold, in the order in which to try them.
func Commands(cure string, facts Facts) []Command {
	rank := func(c Command) int { return slices.IndexFunc(preference, c.Is) }
	var commands []Command
	for _, at := range quoted.FindAllStringSubmatchIndex(cure, -1) {
		text, lead := cure[at[2]:at[3]], cure[:at[0]]
		command, clause := Command(strings.Fields(text)), lead[strings.LastIndexByte(lead, ';')+1:]
		if rank(command) >= 0 && !placeholder.MatchString(text) && facts.allow(command, clause) {
			commands = append(commands, command)
		}
	}
	slices.SortStableFunc(commands, func(a, b Command) int { return cmp.Compare(rank(a), rank(b)) })
	return commands
}

// allow judges a command by the words that lead up to it. Whoever cannot wait for a failover does not.
func (f Facts) allow(c Command, clause string) bool {
	switch {
	case strings.Contains(clause, "still running"):
		return !f.Busy
	case strings.Contains(clause, "in another node"):
		return false
	case c.Is("move"):
		return c.Flag("--to") != ""
	case c.Is("forget"):
		return f.NodeGone || slices.Contains(f.Gone, c.Flag("--pool"))
	case c.Is("backup restore"):
		return len(f.Gone) > 0
	case c.Is("recover --salvage"):
		return f.NoBetterCopy && !strings.Contains(clause, "claim was deleted")
	}
	return true
}
