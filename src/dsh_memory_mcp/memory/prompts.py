"""What a prompt is about: its subject, the errors and files that it names, and whether it asks to resume."""

import re
from dataclasses import dataclass
from functools import cache

from dsh_memory_mcp.base import files
from dsh_memory_mcp.dialog import work
from dsh_memory_mcp.search.tokens import tokens

_READ = 600  # characters of prose at each end of a long prompt
_PASTE = 6  # lines
_MAX_PATHS = 5
_PROSE = re.compile(r"[^\W\d_][^=|{}<>;\t]*$")
_PATH = re.compile(r"(?<![\w./\\-])(?:[A-Za-z]:)?[\w./\\-]{0,200}[\w-]\.[A-Za-z]\w{0,7}(?![\w/(])", re.ASCII)
# Said in any session about any code. "Run the tests" is like a thousand earlier turns, and needs none of them.
_ROUTINE = """
yes yeah yep no nope ok okay sure fine good great nice perfect right wrong thanks thank please sorry hello hi hey morning
bye go ahead continue proceed carry keep stop wait try retry again done finish start ship lgtm looks look see think know
mean meant want need let help tell show explain describe summarize summarise summary say said ask answer question
make add remove delete drop change update edit write create implement build use put get set give take find check open
fix debug refactor rename rewrite clean cleanup simplify improve optimize tidy format lint review undo revert redo apply
run rerun test tests unit failing pass work working break broken commit push pull request merge pr diff
code file files folder function method class module variable line lines name comment comments docstring type hints import
unused error errors warning bug issue problem thing things stuff way one bit little last next first new old other same
something anything everything shorter clearer simple simpler better small slow time today now just also still like readme
好 好的 行 可以 是的 对 不对 嗯 谢谢 你好 辛苦 继续 接着 开始 停 等等 再试 试试 试 一次 一下 一遍 看看 看下 看 帮 帮我 帮忙 请 麻烦
解释 说明 总结 说 告诉 知道 觉得 需要 想 做 干 弄 搞 写 写个 加 加点 加上 添加 删 删除 删掉 去掉 改 改成 改回 改回去 回去 修改 更新 修 修复 实现
重构 优化 整理 格式 格式化 检查 审查 撤销 回滚 跑 运行 执行 测试 单元 单元测试 通过 提交 推送 合并
代码 这段 文件 函数 方法 类 模块 变量 注释 错误 报错 问题 东西 别的 今天 现在 怎么样 干什么
"""
_RESUMING = re.compile(
    r"(?i)\bwhere (?:did|had|have|were|was|are) (?:we|I|you)\b(?: (?:leave off|left off|stop|g[eo]t to|up to|at)|\W*$)"
    r"|\b(?:we|I|you) (?:left off|were (?:working on|doing|in the middle of))\b"
    r"|\bwhat (?:were|was) (?:we|I) (?:doing|working on)"
    r"|\b(?:continue|resume|carry on|go on|pick up|finish)\b.{0,30}"
    r"\b(?:yesterday|last (?:time|session|night|week)|previous session)"
    r"|\b(?:what(?:'s| is)|anything) (?:still )?(?:left|open|unfinished|remaining)\b"
    r"|(?:继续|接着).{0,6}(?:昨天|昨晚|上次|上回|之前)"
    r"|(?:昨天|上次|上回|之前).{0,12}(?:继续|接着|到哪|没做完|没完成|没弄完|还剩)"
    r"|(?:做|进行|搞|弄|干|聊|写|改)到哪|还有(?:什么|哪些|啥)没"
)


def subject_of(text: str) -> set[str]:
    """Its words, but for those that any request has."""
    return set(tokens(text, bigrams=False)) - _routine()


@cache
def _routine() -> frozenset[str]:
    return frozenset(tokens(_ROUTINE, bigrams=False))
