package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// masked says what the description has masked.
func (d *description) masked(v *wording.View) {
	list, more := v.Masked()
	for _, m := range list {
		d.row("Masked", fmt.Sprintf("%s in %s. %s", m.Mask, wording.Quote(m.Place), m.Why))
	}
	if more > 0 {
		d.row("Masked", wording.Plural(more, "more secret")+".")
	}
	if len(list) > 0 && v.Exact.Body != nil {
		d.row("Masked", "The tool gets the real values. To see one, give show --reveal its number, which the evidence records.")
	}
}

func reveal(cmd *cobra.Command, client *api.Client, call api.Call, number int) error {
	secret, err := client.Reveal(cmd.Context(), call.Ref, api.Reveal{Binding: call.Binding, Number: number})
	if err != nil {
		return err
	}
	var d description
	fmt.Fprintf(&d, "Secret %d, in %s\n", secret.Number, text.Line(wording.Quote(secret.Place)))
	d.quoted(text.Visible(string(secret.Value)))
	return printResult(cmd, secret, "%s", d.String())
}
