package main

import "github.com/spf13/cobra"

func healthCommands() []*cobra.Command { return nil }
