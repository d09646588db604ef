package evidence

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
)

type junitSuites struct {
	XMLName xml.Name   `xml:"testsuites"`
	Suite   junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
	Output   string      `xml:"system-out"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitProblem `xml:"skipped"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes the report as JUnit XML, with one test for each check. What
// was not observable is an error rather than a skip, which would show as green.
func (r *Report) WriteJUnit(w io.Writer) error {
	var text strings.Builder
	if err := r.WriteText(&text); err != nil {
		return err
	}
	suite := junitSuite{Name: "countersign check", Output: text.String()}
	verdicts := r.verdicts()
	if r.Outcome == NotApplicable {
		verdicts = append(verdicts, Verdict{ID: "something_to_check", Outcome: NotObservable, Summary: "there was nothing to check"})
	}
	for _, v := range verdicts {
		problem := &junitProblem{Message: fmt.Sprintf("%s: %s", v.Outcome, v.Summary), Type: string(v.Outcome)}
		var findings []string
		for _, f := range v.Findings {
			findings = append(findings, f.String())
		}
		if n := v.Unlisted(); n > 0 {
			findings = append(findings, "and "+number(n)+" more")
		}
		problem.Text = strings.Join(findings, "\n")

		c := junitCase{Name: v.ID, Class: "evidence"}
		switch v.Outcome {
		case Fail:
			c.Failure = problem
			suite.Failures++
		case NotObservable:
			c.Error = problem
			suite.Errors++
		case NotApplicable:
			c.Skipped, problem.Type = problem, ""
			suite.Skipped++
		}
		suite.Cases = append(suite.Cases, c)
		suite.Tests++
	}
	data, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	return err
}
