package main

import "github.com/spf13/cobra"

func consumerCommands() []*cobra.Command { return nil }
