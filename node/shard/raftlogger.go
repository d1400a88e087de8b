package shard

import (
	"context"
	"fmt"
	"log/slog"
)

// raftLogger is [raft.Logger] on slog. Raft narrates routine elections as information and
// warnings, so those become debug lines, and its own debug lines are dropped.
type raftLogger struct{ logger *slog.Logger }

func (l raftLogger) log(level slog.Level, format string, args []any) {
	if l.logger.Enabled(context.Background(), level) {
		l.logger.Log(context.Background(), level, "raft: "+fmt.Sprintf(format, args...))
	}
}

func (raftLogger) Debug(...any)                          {}
func (raftLogger) Debugf(string, ...any)                 {}
func (l raftLogger) Info(args ...any)                    { l.Infof("%s", fmt.Sprint(args...)) }
func (l raftLogger) Infof(format string, args ...any)    { l.log(slog.LevelDebug, format, args) }
func (l raftLogger) Warning(args ...any)                 { l.Info(args...) }
func (l raftLogger) Warningf(format string, args ...any) { l.Infof(format, args...) }
func (l raftLogger) Error(args ...any)                   { l.Errorf("%s", fmt.Sprint(args...)) }
func (l raftLogger) Errorf(format string, args ...any)   { l.log(slog.LevelError, format, args) }
func (l raftLogger) Fatal(args ...any)                   { l.Panic(args...) }
func (l raftLogger) Fatalf(format string, args ...any)   { l.Panicf(format, args...) }
func (l raftLogger) Panic(args ...any)                   { l.Panicf("%s", fmt.Sprint(args...)) }
func (raftLogger) Panicf(format string, args ...any)     { panic("raft: " + fmt.Sprintf(format, args...)) }
