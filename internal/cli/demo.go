package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/demo"
)

func demoCommand(runner Runner) *cobra.Command {
	var once bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See the gate work, with a small refund tool",
		Long: `Start a real gate and a small refund tool on free loopback ports, and send them
real requests. On a terminal the demo then keeps serving, so that you can try it
yourself. It leaves nothing behind.`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&once, "once", false, "exit after the tour (the default when output is not a terminal)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if !cmd.Flags().Changed("once") {
			once = !isTerminal(cmd.OutOrStdout())
		}
		tool, err := demo.StartTool()
		if err != nil {
			return err
		}
		defer tool.Close()

		gate := newLocalGate()
		gate.Name, gate.Upstream = "payments", tool.URL
		gate.Listen, gate.Console = "127.0.0.1:0", "127.0.0.1:0"
		gate.Agent.Name, gate.Approver.Name = "support-bot", "dana"
		gate.Tools = []localTool{
			{Name: "get_order", Route: []string{"GET", "/orders/*"}, ReadOnly: true},
			{Name: "refund", Route: []string{"POST", "/refunds"}},
		}
		gate.DataDir, err = os.MkdirTemp("", "countersign-demo-")
		if err != nil {
			return err
		}
		removeData := func() { _ = os.RemoveAll(gate.DataDir) }
		defer removeData()
		runner.ExitOnSignal(removeData)
		if err := gate.start(runner); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, runner.Stop()) }()

		tour := demo.Tour{
			Out: cmd.OutOrStdout(), Tool: tool, GateURL: gate.URL(), AgentToken: gate.Agent.Token,
			Console: &api.Client{URL: gate.ConsoleURL(), Token: gate.Approver.Token},
		}
		if err := tour.Run(cmd.Context()); err != nil || once {
			return err
		}
		if err := tour.LeaveCallsWaiting(cmd.Context()); err != nil {
			return err
		}
		return gate.keepServing(cmd, "demo.txt")
	}
	return cmd
}
