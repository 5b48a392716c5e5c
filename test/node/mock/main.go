// Mock is the guest's pause program, its webhooks and its callers.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mock:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) > 0 {
		switch args[0] {
		case "pause":
			<-ctx.Done()
			return nil
		case "webhook":
			return serveWebhook(ctx, args[1:])
		case "load":
			return sendLoad(ctx, args[1:])
		}
	}
	return errors.New("give one of pause, webhook and load")
}
