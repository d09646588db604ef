package evidence_test

import (
	"fmt"
	"log"
	"os"

	"github.com/countersign-proxy/countersign/evidence"
)

func ExampleCheck() {
	keyFile, err := os.Open("../testdata/evidence/key.pub")
	if err != nil {
		log.Fatal(err)
	}
	defer keyFile.Close()
	keys, err := evidence.ReadKeys(keyFile)
	if err != nil {
		log.Fatal(err)
	}

	export, err := os.Open("../testdata/evidence/fail/at_most_once.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	defer export.Close()
	report, err := evidence.Check(export, evidence.Options{Keys: keys})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(report.Summary())
	for _, check := range report.Checks {
		for _, finding := range check.Findings {
			fmt.Println(finding)
		}
	}
	// Output:
	// 5 PASS, 1 FAIL; integrity PASS
	// call r5, lines 24, 26: the call ran twice. Expected: one start, but for attempts that ended not_sent.
}
