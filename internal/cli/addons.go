package cli

import (
	"errors"

	"github.com/hashicorp/go-hclog"

	"github.com/wdgrid/grid/gridserver"
	"github.com/wdgrid/grid/internal/settings"
)

func addons(_ gridserver.Role, s *settings.Settings, logger hclog.Logger) ([]gridserver.Addon, error) {
	var list []gridserver.Addon
	if s.Redis.URL != "" || s.Events.Publish != "" || s.Node.ManagedDownloads || s.Node.WarmSessions > 0 {
		return nil, errors.New("this build has no Redis, ZeroMQ bus, managed downloads or warm sessions")
	}
	if s.Logging.HTTP {
		list = append(list, httpLog{logger})
	}
	return list, nil
}
