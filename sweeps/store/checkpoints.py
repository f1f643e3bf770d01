"""Paused state that would be costly to train again, one file for each trial and fold."""

from ..records import Member, State
from .folder import Folder


class Checkpoints:
    def __init__(self, folder: Folder) -> None:
        """The caller holds the run's lock."""
        self._folder = folder
        folder.delete_partial_files()
        self.epochs: dict[Member, int] = {}
        for name in folder.names():
            trial, fold, epoch = map(int, name.removesuffix(".safetensors").split("-"))
            self.delete((trial, fold))  # an older one, left by a kill
            self.epochs[trial, fold] = epoch

    def _name(self, member: Member, epoch: int) -> str:
        return f"{member[0]}-{member[1]}-{epoch:09}.safetensors"

    def save(self, member: Member, epoch: int, state: State) -> None:
        if self.epochs.get(member) != epoch:
            self._folder.write_arrays(self._name(member, epoch), state, {})
            self.delete(member)
            self.epochs[member] = epoch

    def load(self, member: Member) -> State:
        return self._folder.read_arrays(self._name(member, self.epochs[member]))[0]

    def delete(self, member: Member) -> None:
        if member in self.epochs:
            self._folder.delete(self._name(member, self.epochs.pop(member)))
