package main

import "github.com/spf13/cobra"

func managementCommands() []*cobra.Command { return nil }
