// Checks with Porcupine that a history of registers is linearizable.
//
// It reads a JSON array of operations from standard input, and prints a JSON object that gives
// each register's verdict: Ok, Illegal, or Unknown if the search ran out of time.
package main

import (
	"encoding/json"
	"log"
	"os"
	"time"

	"github.com/anishathalye/porcupine"
)

const patience = time.Minute

// A register starts as "", which also stands for a deleted key.
type operation struct {
	Register string
	// "read", "write" or "swap". A swap writes only if the register holds Expected.
	Kind     string
	Value    string
	Expected string
	// "ok", "unknown", or for a swap "refused".
	Outcome string
	Start   int64
	End     int64
}

type state struct {
	value  string
	closed bool
}

// An operation with no answer may take effect at any later time, or never. "Never" is modelled as
// after a last operation that closes the register, so the search has no choice of where to put it.
func step(before, input, _ any) (bool, any) {
	now, op := before.(state), input.(operation)
	switch {
	case now.closed:
		return op.Outcome == "unknown", now
	case op.Kind == "close":
		return true, state{closed: true}
	case op.Kind == "read":
		return now.value == op.Value, now
	case op.Kind == "swap" && op.Outcome == "refused":
		return now.value != op.Expected, now
	case op.Kind == "swap":
		return now.value == op.Expected, state{value: op.Value}
	case op.Kind == "write":
		return true, state{value: op.Value}
	}
	log.Fatalf("unknown kind of operation: %q", op.Kind)
	return false, now
}

func check(operations []operation) porcupine.CheckResult {
	var last int64
	for _, op := range operations {
		last = max(last, op.Start, op.End)
	}
	history := []porcupine.Operation{{Input: operation{Kind: "close"}, Call: last + 1, Return: last + 2}}
	for _, op := range operations {
		if op.Outcome == "unknown" {
			op.End = last + 3
		}
		history = append(history, porcupine.Operation{Input: op, Call: op.Start, Return: op.End})
	}
	model := porcupine.Model{Init: func() any { return state{} }, Step: step}
	return porcupine.CheckOperationsTimeout(model, history, patience)
}

func main() {
	var operations []operation
	decoder := json.NewDecoder(os.Stdin)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&operations); err != nil {
		log.Fatalf("cannot read the history: %v", err)
	}
	registers := map[string][]operation{}
	for _, op := range operations {
		registers[op.Register] = append(registers[op.Register], op)
	}
	verdicts := map[string]porcupine.CheckResult{}
	for name, own := range registers {
		verdicts[name] = check(own)
	}
	if err := json.NewEncoder(os.Stdout).Encode(verdicts); err != nil {
		log.Fatal(err)
	}
}
