# An embedded Ray on this machine, which lives as long as the command.
name: local
